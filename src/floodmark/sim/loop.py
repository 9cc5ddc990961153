"""Virtual time: one scheduler for a simulation, and an event loop for each of its processes."""

import asyncio
import heapq
from collections.abc import Callable, Coroutine
from contextlib import suppress
from random import Random
from typing import TYPE_CHECKING, Any

from floodmark.runtime.world import Result

# Only the few methods that node code uses are implemented; asyncio's base refuses the rest.
if TYPE_CHECKING:
    _AsyncioLoop = Any
else:
    _AsyncioLoop = asyncio.AbstractEventLoop

START_OF_TIME_MS = 1_800_000_000_000
MIN_TIMER = 1e-6
MAX_TURN = 50e-6


class Scheduler:
    """Runs events in order of time, then of arrival. It never waits."""

    def __init__(self, random: Random) -> None:
        self.now = 0.0
        self.random = random
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._count = 0

    def after(self, delay: float, event: Callable[[], None]) -> None:
        self._count += 1
        heapq.heappush(self._events, (self.now + delay, self._count, event))

    def step(self, deadline: float) -> bool:
        """Run the next event. Return False, with the time at the deadline, if none comes first."""
        if not self._events or self._events[0][0] > deadline:
            self.now = max(self.now, deadline)
            return False
        self.now, _, event = heapq.heappop(self._events)
        event()
        return True


class _Callback:
    __slots__ = ("arguments", "function", "loop")

    def __init__(
        self, loop: "ProcessLoop", function: Callable[..., object], arguments: tuple[Any, ...]
    ) -> None:
        self.loop = loop
        self.function: Callable[..., object] | None = function
        self.arguments = arguments

    def cancel(self) -> None:
        self.function, self.arguments = None, ()

    def become_ready(self) -> None:
        if self.function is not None:
            self.loop.enqueue(self)


class ProcessLoop(_AsyncioLoop):  # type: ignore[misc]
    """The event loop, clock and workers of one process, which can be paused or ended on its own.

    As in asyncio, a turn runs the callbacks that were ready when it began. Turns take a little
    time, so that input can arrive between any two awaits.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        on_error: Callable[[BaseException], None],
        after_turn: Callable[[], None] = lambda: None,
        *,
        clock_rate: float = 1.0,
    ) -> None:
        self.alive = True
        self._scheduler = scheduler
        self._on_error = on_error
        self._after_turn = after_turn
        self._clock_rate = clock_rate
        self._ready: list[_Callback] = []
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._paused = self._turn_is_due = False

    def now(self) -> float:
        return self._scheduler.now * self._clock_rate

    def time(self) -> float:
        return self.now()

    def wall_milliseconds(self) -> int:
        return START_OF_TIME_MS + int(self.now() * 1000)

    async def run(self, work: Callable[[], Result]) -> Result:
        """As a worker thread would, let other things happen first."""
        await asyncio.sleep(MIN_TIMER)
        return work()

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._plan_turn()

    def end(self) -> None:
        """Drop all work. The caller revokes disk and network first, for `finally` blocks run."""
        self.alive = False
        self._ready.clear()
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        for task in list(self._tasks):
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            coroutine = task.get_coro()
            with suppress(Exception):
                if isinstance(coroutine, Coroutine):
                    coroutine.close()
        asyncio._set_running_loop(outer)
        self._tasks.clear()

    def enqueue(self, callback: _Callback) -> None:
        if self.alive:
            self._ready.append(callback)
            if not self._turn_is_due:
                self._plan_turn()

    def call_soon(self, callback: Any, *args: Any, context: object = None) -> Any:
        handle = _Callback(self, callback, args)
        self.enqueue(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: object = None) -> Any:
        handle = _Callback(self, callback, args)
        self._scheduler.after(max(delay / self._clock_rate, MIN_TIMER), handle.become_ready)
        return handle

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **_: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coro, loop=self)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self.alive

    def is_closed(self) -> bool:
        return not self.alive

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if self.alive:
            self._on_error(context.get("exception") or RuntimeError(context["message"]))

    def _plan_turn(self) -> None:
        if self._ready and not self._paused and not self._turn_is_due:
            self._turn_is_due = True
            self._scheduler.after(self._scheduler.random.random() * MAX_TURN, self._turn)

    def _turn(self) -> None:
        self._turn_is_due = False
        if self._paused or not self.alive:
            return
        ready, self._ready = self._ready, []
        asyncio._set_running_loop(self)
        try:
            for callback in ready:
                if callback.function is not None:
                    callback.function(*callback.arguments)
        except Exception as error:
            self._on_error(error)
        finally:
            asyncio._set_running_loop(None)
        self._after_turn()
