"""Readings that all open pages share, so that ten of them cost the cluster no more than one.

Time is cut into intervals, and a reading is taken at most once in each, when a page asks for it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

PATIENCE = 1.0
"""A page that would wait longer gets the reading before, which says how old it is."""
MAX_IDLE = 10.0


@dataclass(frozen=True, slots=True)
class Reading(Generic[Value]):
    value: Value
    taken_at: float

    @property
    def age(self) -> float:
        return monotonic() - self.taken_at


_Task = asyncio.Task[Reading[Any]]


@dataclass(slots=True)
class _Entry:
    began_at: float
    newest: _Task
    previous: _Task | None

    def is_in_use(self, now: float) -> bool:
        return now - self.began_at <= MAX_IDLE or not self.newest.done()

    def is_outdated(self, now: float, interval: float) -> bool:
        return self.newest.done() and now // interval > self.began_at // interval

    async def soon_enough(self, now: float) -> _Task:
        """Return the newest reading once it is done, or the previous if that takes too long."""
        patience = None if self.previous is None else max(self.began_at + PATIENCE - now, 0)
        await asyncio.wait([self.newest], timeout=patience)
        return self.previous if self.previous and not self.newest.done() else self.newest


class Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._running: set[_Task] = set()

    async def get(
        self, key: Hashable, interval: float, read: Callable[[], Awaitable[Value]]
    ) -> Reading[Value]:
        """A failure is shared as a value is."""
        now = monotonic()
        self._entries = {
            name: each for name, each in self._entries.items() if name == key or each.is_in_use(now)
        }
        entry = self._entries.get(key)
        if entry is None or entry.is_outdated(now, interval):
            task = asyncio.create_task(_take(read))
            self._running.add(task)
            task.add_done_callback(self._note_end)
            entry = self._entries[key] = _Entry(now, task, entry.newest if entry else None)
        chosen = await entry.soon_enough(now)
        if (error := chosen.exception()) is not None:
            raise error.with_traceback(None)
        return chosen.result()

    def forget(self) -> None:
        """After a change, whoever made it must see it, so a reading under way is too old too."""
        self._entries.clear()

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _note_end(self, task: _Task) -> None:
        self._running.remove(task)
        # Nobody may be left to look at a failure, which would then be logged.
        if not task.cancelled():
            task.exception()


async def _take(read: Callable[[], Awaitable[Value]]) -> Reading[Value]:
    return Reading(await read(), monotonic())
