"""Goes through a topic's committed records by time, from either end, with little in memory.

Kafka can only be read forwards, and a range of offsets may hold few records or none. So each
partition is read in windows, which grow while they bring little, and shrink to fit one fetch.
"""

from collections import deque
from collections.abc import AsyncGenerator, Collection, Mapping
from heapq import heappop, heappush

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError
from floodmark.client.fetching import PARTITION_BYTES, ConsumerRecord, read_some

GROWTH = 4
RECORD_OVERHEAD = 100
"""So that a window of tiny or empty records stops growing too."""


class Scan:
    def __init__(
        self,
        connections: Connections,
        topic: str,
        spans: Mapping[int, range],
        expected: int,
        *,
        newest_first: bool,
    ) -> None:
        """`expected` is about how many records will be taken."""
        self._connections, self._topic, self._newest_first = connections, topic, newest_first
        self._unread = {index: span for index, span in spans.items() if span}
        self._windows = dict.fromkeys(self._unread, expected // max(len(self._unread), 1) + 1)
        self._held: dict[int, deque[ConsumerRecord]] = {index: deque() for index in self._unread}

    @property
    def remaining(self) -> dict[int, range]:
        """A new scan of these goes on where this one is."""
        spans = dict(self._unread)
        for index, held in self._held.items():
            if held and self._newest_first:
                spans[index] = range(spans[index].start, held[0].offset + 1)
            elif held:
                spans[index] = range(held[0].offset, spans[index].stop)
        return {index: span for index, span in spans.items() if span}

    def go_back_to(self, record: ConsumerRecord) -> None:
        """Count a record as unread again, with all that was taken from its partition after it."""
        unread = self._unread[index := record.partition]
        self._held[index].clear()
        if self._newest_first:
            self._unread[index] = range(unread.start, record.offset + 1)
        else:
            self._unread[index] = range(record.offset, unread.stop)

    async def records(self) -> AsyncGenerator[ConsumerRecord | None, None]:
        """Yield None after each fetch, so that the caller can stop amid a long gap."""
        sign = -1 if self._newest_first else 1
        heads: list[tuple[int, int]] = []
        waiting = set(self._unread)
        while waiting or heads:
            # Which record is next is known only while every partition shows one, or has ended.
            for index in [each for each in waiting if self._held[each] or not self._unread[each]]:
                waiting.remove(index)
                if self._held[index]:
                    heappush(heads, (sign * self._held[index][0].timestamp, index))
            if waiting:
                await self._fetch(waiting)
                yield None
            elif heads:
                waiting.add(index := heappop(heads)[1])
                yield self._held[index].popleft()

    async def _fetch(self, indexes: Collection[int]) -> None:
        windows = {index: self._next_window(index) for index in indexes}
        starts = {index: each.start for index, each in windows.items()}
        stops = {index: each.stop for index, each in windows.items()}
        records, reached = await read_some(
            self._connections, self._topic, starts, committed=True, stops=stops
        )
        if reached == starts:
            raise RetriableError(f"{self._topic}-{min(starts)} gives no records")
        found: dict[int, list[ConsumerRecord]] = {index: [] for index in indexes}
        for record in (each for each in records if each.offset < stops[each.partition]):
            found[record.partition].append(record)
        for index, window in windows.items():
            if reached[index] > window.start:
                self._take(index, window, min(reached[index], window.stop), found[index])

    def _next_window(self, index: int) -> range:
        unread, size = self._unread[index], self._windows[index]
        return unread[-size:] if self._newest_first else unread[:size]

    def _take(self, index: int, window: range, reached: int, found: list[ConsumerRecord]) -> None:
        unread = self._unread[index]
        size = sum(each.size + RECORD_OVERHEAD for each in found)
        if reached < window.stop:
            self._windows[index] = reached - window.start
        elif size < PARTITION_BYTES // GROWTH:
            self._windows[index] *= GROWTH
        if not self._newest_first:
            self._unread[index] = range(reached, unread.stop)
            self._held[index].extend(found)
        elif reached == window.stop:
            self._unread[index] = range(unread.start, window.start)
            self._held[index].extend(reversed(found))
