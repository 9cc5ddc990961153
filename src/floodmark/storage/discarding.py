"""Removes large files and directories without waiting for the disk."""

import asyncio
from heapq import heappop, heappush
from math import inf

from floodmark.protocol.ids import id_text, new_id
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import World
from floodmark.storage.files import parent_of

DELETED_SUFFIX = ".deleted"
MIN_FREE_SHARE = 0.2
CHECK_INTERVAL = 1.0


def discard(world: World, tasks: Tasks, path: str) -> None:
    """Free a name at once, and its space in the background."""
    tasks.start(world.disk.discard(_hide(world, path)))


class DelayedDiscards:
    """One log's files that wait out file.delete.delay.ms, unless the disk runs short of room."""

    def __init__(self, world: World, tasks: Tasks, directory: str) -> None:
        self._world, self._tasks, self._directory = world, tasks, directory
        self._waiting: list[tuple[float, str]] = []

    def add(self, path: str, delay: float) -> None:
        if not self._waiting:
            self._tasks.start(self._run())
        heappush(self._waiting, (self._world.clock.now() + delay, _hide(self._world, path)))

    async def _run(self) -> None:
        disk = self._world.disk
        while self._waiting:
            total, free = disk.space(parent_of(self._directory))
            now = self._world.clock.now() if free > total * MIN_FREE_SHARE else inf
            while self._waiting and self._waiting[0][0] <= now:
                self._tasks.start(disk.discard(heappop(self._waiting)[1]))
            if self._waiting:
                await asyncio.sleep(min(self._waiting[0][0] - now, CHECK_INTERVAL))


def _hide(world: World, path: str) -> str:
    hidden = f"{parent_of(path)}/{id_text(new_id(world.random))}{DELETED_SUFFIX}"
    world.disk.rename(path, hidden)
    return hidden
