"""An idempotent producer, which places keys as Kafka's Java client does."""

import asyncio
import time
from array import array
from collections.abc import Iterator, Sequence
from random import randrange

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_reply
from floodmark.client.partition_writer import PartitionWriter
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.protocol.batch import HEADER_BYTES, build_batch
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import init_producer_id
from floodmark.protocol.record_pack import Cells

TIMEOUT = 30.0
RECORD_OVERHEAD = 24
SEQUENCES = 2**31
_NOT_READY = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT,
)

Entry = tuple[bytes | None, bytes]
"""A key and a value."""


class TopicProducer:
    def __init__(
        self, connections: Connections, topic: str, indexes: Sequence[int], largest_batch: int
    ) -> None:
        self.acknowledged = 0
        self._connections, self._indexes = connections, indexes
        self._room = largest_batch - HEADER_BYTES
        self.longest_record = self._room - RECORD_OVERHEAD
        self._writers = {
            each: PartitionWriter(connections, topic, each, TIMEOUT) for each in indexes
        }
        self._sequences = dict.fromkeys(indexes, 0)
        self._turn = randrange(len(indexes))
        self._identity: init_producer_id.InitProducerIdResponse | None = None

    async def send(self, entries: Sequence[Entry]) -> None:
        """Return once all are acknowledged. Those without a key share a partition, in turn."""
        self._identity = self._identity or await with_retries(self._introduce, TIMEOUT)
        self._turn += 1
        placed: dict[int, list[Entry]] = {}
        for entry in entries:
            choice = self._turn if entry[0] is None else _murmur2(entry[0])
            placed.setdefault(self._indexes[choice % len(self._indexes)], []).append(entry)
        writing = (self._write(index, each) for index, each in placed.items())
        for failure in await asyncio.gather(*writing, return_exceptions=True):
            if failure is not None:
                raise failure

    async def _write(self, index: int, entries: list[Entry]) -> None:
        assert self._identity is not None
        for group in self._fitting(entries):
            batch = build_batch(
                [value for _, value in group],
                time.time_ns() // 1_000_000,
                keys=[key for key, _ in group],
                producer_id=self._identity.producer_id,
                producer_epoch=self._identity.producer_epoch,
                base_sequence=self._sequences[index],
            )
            await self._writers[index].write([batch])
            self._sequences[index] = (self._sequences[index] + len(group)) % SEQUENCES
            self.acknowledged += len(group)

    def _fitting(self, entries: list[Entry]) -> Iterator[list[Entry]]:
        start = size = 0
        for position, (key, value) in enumerate(entries):
            needed = len(key or b"") + len(value) + RECORD_OVERHEAD
            if size and size + needed > self._room:
                yield entries[start:position]
                start, size = position, 0
            size += needed
        yield entries[start:]

    async def _introduce(self) -> init_producer_id.InitProducerIdResponse:
        request = init_producer_id.InitProducerIdRequest(transactional_id=None)
        reply = await self._connections.request_anywhere(
            init_producer_id.API, request, REQUEST_TIMEOUT, 4
        )
        if reply.error_code in _NOT_READY:
            raise RetriableError(f"no producer id is to be had: {error_name(reply.error_code)}")
        check_reply("get a producer id", reply.error_code)
        return reply


def _murmur2(key: bytes) -> int:
    starts = memoryview(array("q", [0, len(key)]))
    return Cells(memoryview(b""), starts, memoryview(key)).murmur2(0)
