"""Waiting and background work, in an order that never depends on memory addresses.

Nothing here needs a current Task, so request handlers, which are stepped by hand, can use it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from math import inf
from typing import Any


def resolve(future: "asyncio.Future[bool]", value: bool) -> None:
    if not future.done():
        future.set_result(value)


class Signal:
    """Wakes whoever waits at this moment, in the order in which they came."""

    __slots__ = ("_waiters", "listener")

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[bool], None] = {}
        self.listener: Callable[[], None] | None = None
        """Called at the next notification only: a way to wait that needs no Future."""

    def notify(self) -> None:
        if (listener := self.listener) is not None:
            self.listener = None
            listener()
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


class Alarm:
    """One timer for a series of deadlines, nearly all of which are met.

    Setting and cancelling a timer for each request would cost a loop turn. So this one is left to
    ring, and its owner then looks at what is really due, and sets it again.
    """

    __slots__ = ("_on_ring", "_timer", "due")

    def __init__(self, on_ring: Callable[[float], None]) -> None:
        """`on_ring` is told up to when deadlines have passed."""
        self.due = inf
        self._on_ring = on_ring
        self._timer: asyncio.TimerHandle | None = None

    def ring_by(self, deadline: float, now: float) -> None:
        if deadline < self.due:
            self.cancel()
            self.due = deadline
            self._timer = asyncio.get_running_loop().call_later(deadline - now, self._ring)

    def cancel(self) -> None:
        self.due = inf
        if self._timer is not None:
            self._timer.cancel()

    def _ring(self) -> None:
        passed, self.due = self.due, inf
        self._on_ring(max(passed, asyncio.get_running_loop().time()))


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


def offer_the_gil() -> None:
    """For compiled loops: the interpreter lets another thread run only within Python code."""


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
