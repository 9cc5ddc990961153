"""Requests to the coordinator of a group or a transaction, wherever it is just now."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError, RetriableError
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import find_coordinator
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.world import Address

_PASSING = {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.UNSTABLE_OFFSET_COMMIT,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.OPERATION_NOT_ATTEMPTED,
}


class Kind(IntEnum):
    GROUP = 0
    TRANSACTION = 1


@dataclass(frozen=True, slots=True)
class Coordinator:
    connections: Connections
    kind: Kind
    key: str
    timeout: float

    async def ask(
        self,
        api: Api[Request, Response],
        version: int,
        request: Request,
        codes: Callable[[Response], Iterable[int]],
    ) -> Response:
        """Return a reply in which all `codes` are zero. The request must be safe to repeat."""

        async def attempt() -> Response:
            address = await self._find()
            reply = await self.connections.request_at(
                address, api, request, REQUEST_TIMEOUT, version
            )
            _check(api.name, codes(reply))
            return reply

        return await with_retries(attempt, self.timeout, through_outage=True)

    async def _find(self) -> Address:
        request = find_coordinator.FindCoordinatorRequest(
            key_type=self.kind, coordinator_keys=[self.key]
        )
        reply = await self.connections.request_anywhere(
            find_coordinator.API, request, REQUEST_TIMEOUT
        )
        [found] = reply.coordinators
        _check(find_coordinator.API.name, [found.error_code])
        return Address(found.host, found.port)


def _check(request: str, codes: Iterable[int]) -> None:
    errors = set(filter(None, codes))
    if lasting := errors - _PASSING:
        raise BrokerError(request, min(lasting))
    if errors:
        raise RetriableError(f"{request}: {error_name(min(errors))}")
