"""What a log's next flush owes the disk."""

import asyncio
from contextlib import suppress

from floodmark.runtime.world import Disk, DiskFull
from floodmark.storage.checkpoint import Checkpoint, write_checkpoint
from floodmark.storage.segment import Segment


class PendingFlush:
    def __init__(self, disk: Disk, paths: list[str]) -> None:
        self.paths = dict.fromkeys(paths)
        """Files and directories with changes that are not synced."""
        self.checkpoints: dict[Segment, Checkpoint] = {}
        """Each may be written once the bytes that it describes are synced."""
        self._disk = disk

    async def sync(self, *, urgent: bool) -> None:
        paths, self.paths = self.paths, {}
        try:
            if paths:
                await self._disk.sync(list(paths), urgent=urgent)
        except asyncio.CancelledError:
            self.paths.update(paths)
            raise

    def write_checkpoint(self, segment: Segment, checkpoint: Checkpoint) -> None:
        if segment not in self.checkpoints:
            return
        with suppress(DiskFull):
            write_checkpoint(self._disk, segment.checkpoint_path, checkpoint)
        segment.checkpointed_size = checkpoint.segment.size
        if self.checkpoints[segment] is checkpoint:
            del self.checkpoints[segment]
