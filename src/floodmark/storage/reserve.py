"""Room that a node holds back in a file, so that a full disk does not stop it (D5).

A write that finds no room gets some from the reserve. Clients' records are refused from then on,
until the reserve is whole again. Followers and coordinators may use its first half. The rest is for
the metadata, and for the small files that it takes to delete records.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from floodmark.runtime.marks import Mark
from floodmark.runtime.world import Disk, DiskFull

logger = logging.getLogger(__name__)

RESERVE_FILE = "reserve"
MAX_BYTES = 32 * 1024 * 1024
SHARE_OF_THE_DISK = 32
STEPS = 128
"""It is given up in parts of this share, beyond what a write needs."""
CHECK_INTERVAL = 1.0


class Reserve:
    def __init__(self, disk: Disk, directory: str) -> None:
        self.directory = directory
        self.disk_is_full = False
        self._disk = disk
        self._path = f"{directory}/{RESERVE_FILE}"
        self.disk_bytes = disk.space(directory)[0]
        self._size = min(MAX_BYTES, self.disk_bytes // SHARE_OF_THE_DISK)
        self._held = found = self._measure()
        self._refill()
        if self._held != found:
            # The disk may be full by the time that the node returns from a power cut.
            disk.sync_now(self._path)
            disk.sync_now(directory)

    @property
    def is_half_used(self) -> bool:
        """Only what the node needs to stay up may be written."""
        return self.disk_is_full and 2 * self._held < self._size

    @property
    def free_bytes(self) -> int:
        return self._disk.space(self.directory)[1]

    def release(self, needed: int) -> bool:
        """Make room for one write, unless it would take most of what is left."""
        self._note(full=True)
        if 2 * needed >= self._held:
            return False
        Mark.D5_RESERVE_USED.reach()
        self._held = max(self._held - needed - self._size // STEPS, 0)
        self._disk.allocate(self._path, self._held)
        return True

    async def keep_refilling(self) -> None:
        while True:
            await asyncio.sleep(CHECK_INTERVAL)
            if self.disk_is_full:
                self._refill()

    def _refill(self) -> None:
        if self._held != (wanted := min(self._size, self._held + self.free_bytes)):
            # Another process may take the room first.
            with suppress(DiskFull):
                self._disk.allocate(self._path, wanted)
            self._held = self._measure()
        # With no room beyond the reserve, the first write would only fill the disk again.
        self._note(full=self._held < self._size or 2 * self.free_bytes < self._size)

    def _measure(self) -> int:
        if not self._disk.exists(self._path):
            return 0
        file = self._disk.open(self._path)
        size = file.size()
        file.close()
        return size

    def _note(self, *, full: bool) -> None:
        if full and not self.disk_is_full:
            logger.error(
                "the disk of %s is full: refusing writes until it has room", self.directory
            )
        elif self.disk_is_full and not full:
            logger.info("the disk of %s has room again", self.directory)
        self.disk_is_full = full


def draw_on(disk: Disk, reserves: Sequence[Reserve]) -> None:
    """Have each write that finds no room use the reserve of its own directory."""

    def release(path: str, needed: int) -> bool:
        holding = [each for each in reserves if path.startswith(each.directory)]
        return bool(holding) and max(holding, key=lambda each: each.directory).release(needed)

    disk.on_full = release
