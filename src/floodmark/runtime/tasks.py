"""Waiting and background work, in an order that never depends on memory addresses.

Nothing here needs a current Task, so request handlers, which are stepped by hand, can use it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


def resolve(future: "asyncio.Future[bool]", value: bool) -> None:
    if not future.done():
        future.set_result(value)


class Signal:
    """Wakes whoever waits at this moment, in the order in which they came."""

    __slots__ = ("_waiters",)

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[bool], None] = {}

    def notify(self) -> None:
        for waiter in self._waiters:
            resolve(waiter, True)

    async def wait(self, timeout: float | None = None) -> bool:
        """Return False if the time ran out first."""
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[bool] = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, resolve, waiter, False)
        self._waiters[waiter] = None
        try:
            return await waiter
        finally:
            del self._waiters[waiter]
            if timer is not None:
                timer.cancel()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until a condition holds, checking it at each notification."""
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while not condition():
            if not await self.wait(None if deadline is None else deadline - loop.time()):
                return bool(condition())
        return True


class Tasks:
    """Owns background tasks. An exception that escapes one is reported, never lost."""

    def __init__(self, on_failure: Callable[[BaseException], None]) -> None:
        self.on_failure = on_failure
        self._running: dict[asyncio.Task[None], None] = {}

    def start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.get_running_loop().create_task(work)
        self._running[task] = None
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _ended(self, task: "asyncio.Task[None]") -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()) is not None:
            self.on_failure(error)


async def yield_to_loop() -> None:
    """End a slice of long work, so that heartbeats and the quorum get their turn."""
    await asyncio.sleep(0)


class Backoff:
    """Delays that double with each failure in a row."""

    __slots__ = ("_first", "_longest", "_next")

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = min(first, longest)
        self._longest = longest

    def next(self) -> float:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        return delay

    def reset(self) -> None:
        self._next = self._first
