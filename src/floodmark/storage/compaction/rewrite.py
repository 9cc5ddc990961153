"""Replaces a run of segments by one, so that a crash leaves either the old or the new."""

from collections.abc import Callable

from msgspec import structs

from floodmark.protocol.batch import DROPPED_DELETION, Header, build_filler
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Disk
from floodmark.storage.checkpoint import read_checkpoint, write_checkpoint
from floodmark.storage.discarding import discard
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment

DRAFT, FINISHED = ".cleaning", ".cleaned"


class LogChanged(Exception):
    """The log was cut or closed meanwhile, or may no longer be compacted as the round began to."""


def finish_rewrites(disk: Disk, directory: str) -> None:
    for name in disk.names(directory):
        if name.endswith(DRAFT):
            disk.remove(f"{directory}/{name}")
        elif name.endswith(FINISHED):
            disk.rename(f"{directory}/{name}", f"{directory}/{name.removesuffix(FINISHED)}")


class Rewrite:
    """Takes the batches that stay, in order, and fills the gaps between them."""

    def __init__(self, log: Log, tasks: Tasks, base_offset: int) -> None:
        self.sources: list[Segment] = []
        self.draft = Segment(log.world.disk, log.directory, base_offset, DRAFT)
        self._log = log
        self._tasks = tasks
        self._gap: tuple[int, int] | None = None
        """The end and the leader epoch of the offsets that were last dropped."""
        self._gap_attributes = 0
        self._thinned = False

    def keep(self, header: Header, batch: memoryview) -> None:
        self._fill_gap()
        self._write(header, batch)

    def keep_thinned(self, header: Header, batch: memoryview) -> None:
        # Sizes cannot show this: compressed again, fewer records can take more bytes.
        self._thinned = True
        self.keep(header, batch)

    def drop(self, header: Header) -> None:
        # F11: no filler spans two epochs, so a rebuilt epoch table is right.
        if self._gap is not None and self._gap[1] != header.leader_epoch:
            self._fill_gap()
        self._gap = header.end_offset, header.leader_epoch
        self._gap_attributes |= header.attributes & DROPPED_DELETION
        self._thinned |= not header.is_filler

    def changes_anything(self) -> bool:
        self._fill_gap()
        return self._thinned or [each.size for each in self.sources] != [self.draft.size]

    def abandon(self) -> None:
        self.draft.close()
        # A closed log's directory may be another's by now. Recovery removes what is left in ours.
        if not self._log.closed and self._log.world.disk.exists(self.draft.path):
            for index in self.draft.indexes:
                self._log.world.disk.remove(index.path)
            discard(self._log.world, self._tasks, self.draft.path)

    async def swap_in(self, truncations: int, may_go_on: Callable[[], bool]) -> None:
        log, disk, draft, first = self._log, self._log.world.disk, self.draft, self.sources[0]

        def check() -> None:
            if log.closed or log.truncations != truncations or first not in log.segments:
                raise LogChanged

        summary = draft.summary()
        draft.close()
        await disk.sync([draft.path, *(index.path for index in draft.indexes)])
        async with log.flushing:
            check()
            # Epochs and producers are as they were at the end of the last source.
            checkpoint = read_checkpoint(disk, self.sources[-1].checkpoint_path)
            disk.remove(first.checkpoint_path)
            await disk.sync([log.directory])
            check()
            if not may_go_on():
                raise LogChanged
            first = self._rename(first)
            first.adopt(summary)
            await disk.sync([log.directory])
            await log.remove_in_slices(log.superseded)
            check()
            if checkpoint is not None and checkpoint.segment.end_offset == summary.end_offset:
                write_checkpoint(
                    disk, first.checkpoint_path, structs.replace(checkpoint, segment=summary)
                )

    def _rename(self, first: Segment) -> Segment:
        log, disk = self._log, self._log.world.disk
        disk.rename(self.draft.path, first.path + FINISHED)
        log.remove_files(first)
        disk.rename(first.path + FINISHED, first.path)
        for draft, index in zip(self.draft.indexes, first.indexes, strict=True):
            if disk.exists(draft.path):
                disk.rename(draft.path, index.path)
        merged = Segment(disk, log.directory, first.base_offset)
        merged.written_at = self.sources[-1].written_at
        number = log.segments.index(first)
        log.segments[number : number + len(self.sources)] = [merged]
        log.superseded += self.sources[1:]
        return merged

    def _fill_gap(self) -> None:
        if self._gap is not None:
            self._write(*build_filler(self.draft.end_offset, *self._gap, self._gap_attributes))
            self._gap, self._gap_attributes = None, 0

    def _write(self, header: Header, batch: memoryview) -> None:
        self.draft.file.write(self.draft.size, batch)
        self.draft.note(header, self._log.config.index_interval_bytes)
