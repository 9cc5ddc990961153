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


@dataclass(slots=True)
class _Entry:
    began_at: float
    newest: "asyncio.Task[Reading[Any]]"
    previous: "asyncio.Task[Reading[Any]] | None"


class Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    async def get(
        self, key: Hashable, interval: float, read: Callable[[], Awaitable[Value]]
    ) -> Reading[Value]:
        """A failure is shared as a value is."""
        now = monotonic()
        self._drop(lambda entry: now - entry.began_at > MAX_IDLE and entry.newest.done(), but=key)
        entry = self._entries.get(key)
        if entry is None or (entry.newest.done() and now // interval > entry.began_at // interval):
            previous = entry.newest if entry else None
            entry = self._entries[key] = _Entry(now, asyncio.create_task(_take(read)), previous)
            # Nobody may be left to look at a failure, which would then be logged.
            entry.newest.add_done_callback(lambda task: task.cancelled() or task.exception())
        patience = None if entry.previous is None else max(entry.began_at + PATIENCE - now, 0)
        await asyncio.wait([entry.newest], timeout=patience)
        chosen = entry.previous if entry.previous and not entry.newest.done() else entry.newest
        if (error := chosen.exception()) is not None:
            raise error.with_traceback(None)
        return chosen.result()

    def forget(self) -> None:
        """After a change, whoever made it must see it."""
        self._drop(lambda entry: entry.newest.done())

    async def close(self) -> None:
        tasks = [each.newest for each in self._entries.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _drop(self, chosen: Callable[[_Entry], bool], but: Hashable = None) -> None:
        self._entries = {
            key: entry for key, entry in self._entries.items() if key == but or not chosen(entry)
        }


async def _take(read: Callable[[], Awaitable[Value]]) -> Reading[Value]:
    return Reading(await read(), monotonic())
