"""Reads one replica's batches in order from its own broker, leader or follower."""

import asyncio
from collections import deque

from floodmark.client.connections import Connections
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable
from floodmark.protocol.batch import Header, is_intact, split_batches
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import fetch
from floodmark.runtime.world import Address, FileRange

FETCH_BYTES = 4 * 1024 * 1024
WAIT_MS = 200
REQUEST_TIMEOUT = 30.0


class Unreadable(Exception):
    """The message completes a sentence that begins with the broker."""


class Deleted(Exception):
    """The replica's log now starts at a later offset."""

    def __init__(self, start_offset: int) -> None:
        self.start_offset = start_offset


class Cursor:
    def __init__(
        self, connections: Connections, address: Address, wanted: fetch.FetchTopic, timeout: float
    ) -> None:
        self._connections = connections
        self._address = address
        self._wanted = wanted
        self._timeout = timeout
        self._batches: deque[tuple[Header, memoryview]] = deque()

    async def batch_at(self, offset: int) -> tuple[Header, memoryview]:
        """Return the first batch that ends after an offset. The offsets asked for never go back."""
        deadline = asyncio.get_running_loop().time() + self._timeout
        while True:
            while self._batches and self._batches[0][0].end_offset <= offset:
                self._batches.popleft()
            if self._batches:
                if not is_intact(*self._batches[0]):
                    raise Unreadable("has a batch that fails its CRC")
                return self._batches[0]
            # A follower learns of a commit a moment after its leader, so nothing is final at once.
            if (
                problem := await self._fetch(offset)
            ) and asyncio.get_running_loop().time() > deadline:
                raise Unreadable(problem)

    async def _fetch(self, offset: int) -> str | None:
        [partition] = self._wanted.partitions
        partition.fetch_offset, partition.partition_max_bytes = offset, FETCH_BYTES
        request = fetch.FetchRequest(max_wait_ms=WAIT_MS, min_bytes=1, topics=[self._wanted])
        try:
            response = await self._connections.request_at(
                self._address, fetch.API, request, REQUEST_TIMEOUT
            )
        except (Unreachable, FloodmarkError) as error:
            raise Unreadable(f"cannot be read: {error}") from None
        answer = (
            response.responses[0].partitions[0] if response.responses else fetch.PartitionData()
        )
        code = response.error_code or answer.error_code
        if code == ErrorCode.OFFSET_OUT_OF_RANGE and answer.log_start_offset > offset:
            raise Deleted(answer.log_start_offset)
        if code:
            await asyncio.sleep(WAIT_MS / 1000)
            return (
                "stops short"
                if code == ErrorCode.OFFSET_OUT_OF_RANGE
                else f"cannot be read: {error_name(code)}"
            )
        assert not isinstance(answer.records, FileRange)
        batches = list(split_batches(bytes(answer.records or b"")))
        self._batches += [each for each in batches if each[0].end_offset > offset]
        if answer.records and not self._batches:
            raise Unreadable("has a batch whose header is corrupt")
        return None if self._batches else "stops short"
