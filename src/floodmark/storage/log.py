"""One partition's log: a series of segments, appended to at the end."""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice
from zlib import crc32

from msgspec import json

from floodmark.config.settings import LONG_MAX
from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import CONTROL, Header
from floodmark.protocol.ids import id_text, new_id
from floodmark.protocol.markers import read_marker
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import FileRange, World
from floodmark.storage.checkpoint import (
    Checkpoint,
    make_checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from floodmark.storage.epochs import EpochTable
from floodmark.storage.files import TEMPORARY_SUFFIX, parent_of, write_file
from floodmark.storage.index import OFFSET_ENTRY
from floodmark.storage.origin import ORIGIN_FILE, Origin, read_origin
from floodmark.storage.producers import ProducerTable
from floodmark.storage.segment import Segment

DELETED_SUFFIX = ".deleted"
TOPIC_ID_FILE = "partition.metadata"
CLEANING_FILE = "compaction.json"
CHECKPOINT_INTERVAL_BYTES = 1024 * 1024
LARGEST_RELATIVE_OFFSET = 2**31 - 1
HEADERS_PER_SLICE = 1000


def discard(world: World, tasks: Tasks, path: str) -> None:
    """Free a name at once, and its space in the background."""
    hidden = f"{parent_of(path)}/{id_text(new_id(world.random))}{DELETED_SUFFIX}"
    world.disk.rename(path, hidden)
    tasks.start(world.disk.discard(hidden))


class Log:
    """Made by `recovery.open_log`. Writes reach the page cache; only `flush` makes them last."""

    def __init__(
        self, world: World, tasks: Tasks, directory: str, config: TopicConfig, *, urgent: bool
    ) -> None:
        self.world = world
        self.directory = directory
        self.config = config
        self.segments: list[Segment] = []
        self.epochs = EpochTable()
        self.producers = ProducerTable()
        self.start_offset = 0
        self.end_offset = 0
        self.flushed_offset = 0
        self.producers_offset = 0
        """The producer table covers the batches below this; it trails only after a truncation."""
        self.cleaned_offset = 0
        """Compaction has seen the records below this."""
        self.superseded: list[Segment] = []
        """Segments that compaction has merged into another, and whose files are about to go."""
        self.closed = False

        self._tasks = tasks
        self._urgent = urgent
        self.flushing = asyncio.Lock()
        """Held by whoever changes what must survive a power loss."""
        self._planned_flush_ms = LONG_MAX
        self._promised_start = 0
        """The start that the disk may show, which `start_offset` takes once that is certain."""
        self.truncations = 0
        self._due_checkpoints: dict[Segment, Checkpoint] = {}
        # What an earlier run left behind may never have been synced either.
        self._unsynced = dict.fromkeys(
            [f"{directory}/{TOPIC_ID_FILE}", directory, parent_of(directory)]
        )

    def append(self, headers: Sequence[Header], data: memoryview) -> None:
        """Store valid, consecutive batches that start at the end of the log."""
        segment = self.segments[-1]
        if not self._fits(segment, headers, len(data)):
            if len(headers) > 1:
                # One by one, so that every replica starts its segments at the same batches.
                for header in headers:
                    self.append([header], data[: header.size])
                    data = data[header.size :]
                return
            if segment.size:
                segment = self.roll()
        segment.file.write(segment.size, data)
        self.note(headers)
        if self.config.flush_ms < self._planned_flush_ms:
            self._planned_flush_ms = self.config.flush_ms
            self._tasks.start(self._flush_later())

    def note(self, headers: Sequence[Header]) -> None:
        """Account for batches that the last segment's file now holds."""
        segment = self.segments[-1]
        self._unsynced[segment.path] = None
        track_producers = self.producers_offset == self.end_offset
        now = segment.written_at = self.world.clock.wall_milliseconds()
        for header in headers:
            position = segment.size
            segment.note(header, self.config.index_interval_bytes)
            self.epochs.note(header.leader_epoch, header.base_offset)
            if track_producers:
                self._track(segment, position, header, now)
        self.end_offset = segment.end_offset
        if track_producers:
            self.producers_offset = self.end_offset

    def roll(self) -> Segment:
        self.finish_segment()
        self._tasks.start(self.flush())
        return self.add_segment(self.end_offset)

    def finish_segment(self) -> None:
        self._plan_checkpoint()
        self.segments[-1].forget_recent()

    def add_segment(self, base_offset: int) -> Segment:
        segment = Segment(self.world.disk, self.directory, base_offset)
        segment.written_at = self.world.clock.wall_milliseconds()
        self.segments.append(segment)
        self._unsynced[self.directory] = None
        return segment

    def read(
        self, offset: int, limit: int, most_bytes: int, *, overshoot: bool
    ) -> FileRange | None:
        """Return whole batches of one segment, from the one holding `offset`, below `limit`.

        With `overshoot`, the first batch is returned even if it is larger than `most_bytes`.
        """
        if offset >= limit:
            return None
        segment = self.segments[self.segment_number(offset)]
        start = segment.position_of(offset)
        stop = segment.size if limit >= segment.end_offset else segment.position_of(limit)
        if stop - start > most_bytes and stop > start:
            stop = segment.boundary_at_or_before(start + max(most_bytes, 0))
            if stop == start and overshoot:
                stop += next(segment.headers(start))[1].size
        return FileRange(segment.file, start, stop - start) if stop > start else None

    def skip_fillers(self, offset: int, limit: int) -> int:
        """Return where the next surviving batch is, or the last filler before the limit."""
        while offset < limit:
            segment = self.segments[self.segment_number(offset)]
            _, header = next(segment.headers(segment.position_of(offset)))
            if not header.is_filler or header.end_offset >= limit:
                break
            offset = header.end_offset
        return offset

    def segment_number(self, offset: int) -> int:
        if offset >= self.segments[-1].base_offset:
            return len(self.segments) - 1
        return bisect_right(self.segments, offset, key=lambda each: each.base_offset) - 1

    def truncate(self, offset: int) -> None:
        """Remove the batch that holds an offset and all after it. `settle` completes this."""
        if offset >= self.end_offset:
            return
        if offset < (start := max(self.start_offset, self._promised_start)):
            self.restart_at(offset)
            return
        self._cut(self.segment_number(offset) + 1, offset)
        self.segments[-1].truncate(offset)
        self.end_offset = self.segments[-1].end_offset
        self.flushed_offset = min(self.flushed_offset, self.end_offset)
        self.epochs.truncate(self.end_offset)
        if self.producers.reaches(self.end_offset):
            self._rewind_producers()
        self.producers_offset = min(self.producers_offset, self.end_offset)
        if self.end_offset < start:
            self.restart_at(self.end_offset)

    def restart_at(self, offset: int) -> None:
        """Drop everything, and go on as an empty log that starts at an offset."""
        self.world.disk.remove(f"{self.directory}/{ORIGIN_FILE}")
        self._promised_start = 0
        self._cut(0, offset)
        self.add_segment(offset)
        self.epochs, self.producers = EpochTable(), ProducerTable()
        self.start_offset = self.end_offset = self.flushed_offset = self.producers_offset = offset

    async def raise_start(self, offset: int) -> None:
        """F11: durably give up the records below an offset. A truncation meanwhile voids this."""
        truncations, disk = self.truncations, self.world.disk
        if offset == self.end_offset and self.segments[-1].size:
            self.roll()
        # The log must not come back from a power loss with its start beyond its end.
        await self.settle()
        async with self.flushing:
            if self.closed or truncations != self.truncations or offset <= self.start_offset:
                return
            base_offset = self.segments[self.segment_number(offset)].base_offset
            epochs = [entry for entry in self.epochs.entries if entry[1] < base_offset][-1:]
            origin = Origin(offset, base_offset, epochs, self.producers.below(base_offset))
            path = f"{self.directory}/{ORIGIN_FILE}"
            write_file(disk, path + TEMPORARY_SUFFIX, json.encode(origin))
            await disk.sync([path + TEMPORARY_SUFFIX], urgent=self._urgent)
            if self.closed or truncations != self.truncations:
                return
            disk.rename(path + TEMPORARY_SUFFIX, path)
            self._promised_start = offset
            await disk.sync([self.directory], urgent=self._urgent)
            if not self.closed and self._promised_start == offset:
                self.start_offset = offset
                self.epochs.forget_before(base_offset)
                while self.segments[0].base_offset < base_offset:
                    self.remove_files(self.segments.pop(0))

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    async def settle(self) -> None:
        """Bring the producer table up to the end of the log, and flush."""
        while not self.closed and self.producers_offset < self.end_offset:
            segment = self.segments[self.segment_number(self.producers_offset)]
            headers = segment.headers(segment.position_of(self.producers_offset))
            now = self.world.clock.wall_milliseconds()
            for position, header in islice(headers, HEADERS_PER_SLICE):
                self._track(segment, position, header, now)
                self.producers_offset = header.end_offset
            await yield_to_loop()
        await self.flush()

    @property
    def flush_is_due(self) -> bool:
        return self.end_offset - self.flushed_offset >= self.config.flush_messages

    async def flush(self, *, checkpoint: bool = False) -> None:
        """Make the log as it is now survive power loss."""
        async with self.flushing:
            while not self.closed:
                active = self.segments[-1]
                uncovered = active.size - active.checkpointed_size
                if uncovered >= (1 if checkpoint else CHECKPOINT_INTERVAL_BYTES):
                    self._plan_checkpoint()
                truncations, end_offset = self.truncations, self.end_offset
                checkpoints = dict(self._due_checkpoints)
                await self._sync()
                # After a truncation, these offsets may name other bytes than were synced.
                if truncations == self.truncations and not self.closed:
                    self.flushed_offset = end_offset
                    self._write_checkpoints(checkpoints)
                    return

    def close(self) -> None:
        self.closed = True
        for segment in self.segments:
            segment.close()

    def mark_unsynced(self, segment: Segment) -> None:
        self._unsynced[segment.path] = None

    def remove_files(self, segment: Segment) -> None:
        segment.close()
        self._due_checkpoints.pop(segment, None)
        for path in (segment.checkpoint_path, *(index.path for index in segment.indexes)):
            self.world.disk.remove(path)
        discard(self.world, self._tasks, segment.path)

    def _track(self, segment: Segment, position: int, header: Header, now: int) -> None:
        if not header.attributes & CONTROL:
            self.producers.note(header, now)
            return
        marker = read_marker(header, memoryview(segment.file.read(position, header.size)))
        first = self.producers.note_marker(marker, header.base_offset, now)
        if first is not None and not marker.committed:
            stable = self.producers.first_open(header.end_offset)
            segment.note_abort(marker.producer_id, first, header.base_offset, stable)

    async def _flush_later(self) -> None:
        await asyncio.sleep(self.config.flush_ms / 1000)
        self._planned_flush_ms = LONG_MAX
        await self.flush()

    def _fits(self, segment: Segment, headers: Sequence[Header], size: int) -> bool:
        config, longest = self.config, self.config.segment_ms
        if segment.size + size > config.segment_bytes:
            return False
        if (
            len(segment.offset_index) + len(headers)
        ) * OFFSET_ENTRY.size > config.segment_index_bytes:
            return False
        if config.segment_jitter_ms:
            # Different for each segment and partition, but the same on every replica.
            name = "/".join(segment.path.split("/")[-2:]).encode()
            longest -= crc32(name) % min(config.segment_jitter_ms, longest)
        first = segment.first_timestamp if segment.size else headers[0].max_timestamp
        for header in headers:
            if first >= 0 and header.max_timestamp - first > longest:
                return False
        return headers[-1].end_offset - segment.base_offset <= LARGEST_RELATIVE_OFFSET

    def _cut(self, kept_segments: int, offset: int) -> None:
        """Remove the later segments, and any checkpoint that describes bytes from `offset` on."""
        self.truncations += 1
        removed_a_file = len(self.segments) > kept_segments or bool(self.superseded)
        while self.superseded:
            self.remove_files(self.superseded.pop())
        cleaning_file = f"{self.directory}/{CLEANING_FILE}"
        if (not kept_segments or offset < self.cleaned_offset) and self.world.disk.exists(
            cleaning_file
        ):
            self.world.disk.remove(cleaning_file)
            self.cleaned_offset, removed_a_file = 0, True
        while len(self.segments) > kept_segments:
            self.remove_files(self.segments.pop())
        if self.segments:
            last = self.segments[-1]
            self.mark_unsynced(last)
            self._due_checkpoints.pop(last, None)
            if last.checkpointed_size > last.position_of(offset):
                self.world.disk.remove(last.checkpoint_path)
                last.checkpointed_size = 0
                removed_a_file = True
        if removed_a_file:
            # A checkpoint that came back after power loss would vouch for the next bytes written
            # here, and those may come before any background sync.
            self.world.disk.sync_now(self.directory)

    def _rewind_producers(self) -> None:
        for segment in reversed(self.segments):
            if checkpoint := read_checkpoint(self.world.disk, segment.checkpoint_path):
                self.producers = checkpoint.producer_table()
                self.producers_offset = checkpoint.segment.end_offset
                return
        origin = ProducerTable(read_origin(self.world.disk, self.directory).producers)
        self.producers_offset = self.segments[0].base_offset
        # An origin that is being replaced may already describe some of these segments.
        self.producers = ProducerTable(origin.below(self.producers_offset))

    def _plan_checkpoint(self) -> None:
        segment = self.segments[-1]
        if segment.size > segment.checkpointed_size and self.producers_offset == self.end_offset:
            checkpoint = make_checkpoint(segment.summary(), self.epochs, self.producers)
            self._due_checkpoints[segment] = checkpoint
            self._unsynced.update(dict.fromkeys(index.path for index in segment.indexes))
            self._unsynced[self.directory] = None

    def _write_checkpoints(self, checkpoints: dict[Segment, Checkpoint]) -> None:
        for segment, checkpoint in checkpoints.items():
            if segment not in self._due_checkpoints:
                continue
            write_checkpoint(self.world.disk, segment.checkpoint_path, checkpoint)
            segment.checkpointed_size = checkpoint.segment.size
            if self._due_checkpoints[segment] is checkpoint:
                del self._due_checkpoints[segment]

    async def _sync(self) -> None:
        paths, self._unsynced = self._unsynced, {}
        try:
            if paths:
                await self.world.disk.sync(list(paths), urgent=self._urgent)
        except asyncio.CancelledError:
            self._unsynced.update(paths)
            raise
