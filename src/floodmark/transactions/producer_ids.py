"""A broker's supply of producer ids, which it gets from the controller in blocks."""

from collections.abc import Awaitable, Callable

from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.allocate_producer_ids import AllocateProducerIdsResponse


class Exhausted(Exception):
    """The caller must `refill`, and then decide again."""


class ProducerIds:
    def __init__(
        self, allocate: Callable[[], Awaitable[AllocateProducerIdsResponse | None]]
    ) -> None:
        self._allocate = allocate
        self._unused = range(0)

    def take(self) -> int:
        if not self._unused:
            raise Exhausted
        producer_id, self._unused = self._unused[0], self._unused[1:]
        return producer_id

    async def refill(self) -> None:
        block = None if self._unused else await self._allocate()
        if block is not None and not block.error_code:
            start = block.producer_id_start
            self._unused = range(start, start + block.producer_id_len)
        if not self._unused:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
