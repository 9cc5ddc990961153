"""The adapters for this machine's clock, network and disk."""

import asyncio
import random
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from floodmark.runtime.real.disk import RealDisk
from floodmark.runtime.real.network import RealNetwork
from floodmark.runtime.world import World

Result = TypeVar("Result")


class RealClock:
    now = staticmethod(time.monotonic)

    def wall_milliseconds(self) -> int:
        return time.time_ns() // 1_000_000


def real_world() -> World:
    return World(RealClock(), random.SystemRandom(), RealNetwork(), RealDisk())


def run(main: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine on a new event loop: uvloop's where it is installed."""
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)
