"""The adapters for this machine's clock, network and disk."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from floodmark.runtime.real.disk import RealDisk
from floodmark.runtime.real.network import RealNetwork
from floodmark.runtime.world import World

Result = TypeVar("Result")


class RealClock:
    now = staticmethod(time.monotonic)

    def wall_milliseconds(self) -> int:
        return time.time_ns() // 1_000_000


class RealWorkers:
    def __init__(self) -> None:
        # One at a time, since each may take hundreds of megabytes.
        self._thread = ThreadPoolExecutor(1, "worker")

    async def run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def real_world() -> World:
    return World(RealClock(), random.SystemRandom(), RealNetwork(), RealDisk(), RealWorkers())


def run(main: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine on a new event loop: uvloop's where it is installed."""
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)
