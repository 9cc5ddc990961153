"""One partition's log: a series of segments, appended to at the end."""

import asyncio
from collections.abc import Sequence
from contextlib import closing

from msgspec import structs

from floodmark.config.settings import LONG_MAX
from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import Header, split_batches
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import DiskFull, World
from floodmark.storage.checkpoint import (
    Checkpoint,
    is_worth_storing,
    make_checkpoint,
    read_checkpoint,
)
from floodmark.storage.discarding import DelayedDiscards, discard
from floodmark.storage.epochs import EpochTable
from floodmark.storage.errors import CorruptLog
from floodmark.storage.files import TEMPORARY_SUFFIX, parent_of
from floodmark.storage.log_start import LOG_START_FILE, LogStart, encode_log_start, read_log_start
from floodmark.storage.pending_flush import PendingFlush
from floodmark.storage.producers import ProducerStates
from floodmark.storage.rolling import has_room
from floodmark.storage.segment import Segment
from floodmark.storage.segments import Segments
from floodmark.storage.verification import verify_at

TOPIC_ID_FILE = "partition.metadata"
CLEANING_FILE = "compaction.json"
CHECKPOINT_INTERVAL_BYTES = 1024 * 1024
SLICE_BYTES = 1024 * 1024
FILES_PER_SLICE = 32
SECOND = 1000


class Log(Segments):
    """Made by `recovery.open_log`. Writes reach the page cache; only `flush` makes them last."""

    def __init__(
        self, world: World, tasks: Tasks, directory: str, config: TopicConfig, *, urgent: bool
    ) -> None:
        super().__init__()
        self.world = world
        self.directory = directory
        self.config = config
        self.producers = ProducerStates()
        self.start_offset = 0
        self.end_offset = 0
        self.flushed_offset = 0
        self.producers_offset = 0
        """The producer table covers the batches below this; it trails only after a truncation."""
        self.cleaned_offset = 0
        """Compaction has seen the records below this."""
        self.superseded: list[Segment] = []
        """Segments that compaction has merged into another, and whose files are about to go."""
        self._expired: list[Segment] = []
        """Those before the start, likewise."""
        self.cut_in_recovery = False
        self.closed = False

        self._tasks = tasks
        self._discards = DelayedDiscards(world, tasks, directory)
        self._urgent = urgent
        self.flushing = asyncio.Lock()
        """Held by whoever changes what must survive a power loss."""
        self._planned_flush_ms = LONG_MAX
        self._promised_start = 0
        """The start that the disk may show, which `start_offset` takes once that is certain."""
        self.truncations = 0
        self._fresh_offset = self._second_offset = self._second_began = 0
        """Where the appends of the previous second began, and where and when those of this one."""
        self._bytes_since_producers = 0
        """What was appended since the last closed segment whose checkpoint has every producer."""
        # What an earlier run left behind may never have been synced either.
        self._pending = PendingFlush(
            world.disk, [f"{directory}/{TOPIC_ID_FILE}", directory, parent_of(directory)]
        )

    def append(self, headers: Sequence[Header], data: memoryview) -> None:
        """Store valid, consecutive batches that start at the end of the log."""
        segment, now = self.segments[-1], self.world.clock.wall_milliseconds()
        if not has_room(segment, self.config, headers, len(data), now):
            if len(headers) > 1:
                # One by one, so that every replica starts its segments at the same batches.
                for header in headers:
                    self.append([header], data[: header.size])
                    data = data[header.size :]
                return
            if segment.size:
                segment = self.roll()
        if not segment.size and self.config.preallocate:
            self.world.disk.preallocate(segment.path, self.config.segment_bytes)
        try:
            segment.file.write(segment.size, data)
        except DiskFull:
            segment.file.truncate(segment.size)
            raise
        if not 0 <= (age := now - self._second_began) < SECOND:
            self._fresh_offset = self._second_offset if 0 < age < 2 * SECOND else self.end_offset
            self._second_offset, self._second_began = self.end_offset, now
        self._bytes_since_producers += len(data)
        self.note(headers, now)
        if self.config.flush_ms < self._planned_flush_ms:
            self._planned_flush_ms = self.config.flush_ms
            self._tasks.start(self._flush_later())

    def is_fresh(self, offset: int) -> bool:
        """Whether all from an offset on came a moment ago, and so has not left the page cache."""
        age = self.world.clock.wall_milliseconds() - self._second_began
        first = max(self._fresh_offset, self.segments[-1].base_offset)
        return offset >= first and 0 <= age < 2 * SECOND

    def note(self, headers: Sequence[Header], now: int) -> None:
        """Account for batches that the last segment's file now holds."""
        segment = self.segments[-1]
        self._pending.paths[segment.path] = None
        track_producers = self.producers_offset == self.end_offset
        segment.written_at = now
        for header in headers:
            position = segment.size
            segment.note(header, self.config.index_interval_bytes)
            self.epochs.note(header.leader_epoch, header.base_offset)
            if track_producers:
                segment.note_producer(self.producers, position, header, now)
        self.end_offset = segment.end_offset
        if track_producers:
            self.producers_offset = self.end_offset

    def roll(self) -> Segment:
        self.finish_segment()
        self.world.disk.preallocate(self.segments[-1].path, 0)
        self._tasks.start(self.flush())
        return self.add_segment(self.end_offset)

    def finish_segment(self) -> None:
        self._plan_checkpoint()
        self.segments[-1].forget_recent()
        if is_worth_storing(self.producers, self._bytes_since_producers):
            self._bytes_since_producers = 0

    def add_segment(self, base_offset: int) -> Segment:
        segment = Segment(self.world.disk, self.directory, base_offset)
        segment.opened_at = segment.written_at = self.world.clock.wall_milliseconds()
        self.segments.append(segment)
        self._pending.paths[self.directory] = None
        return segment

    def truncate(self, offset: int) -> None:
        """Remove the batch that holds an offset and all after it. `settle` completes this."""
        if offset >= self.end_offset:
            return
        if offset < (start := max(self.start_offset, self._promised_start)):
            self.restart_at(offset)
            return
        self.segments[self.segment_number(offset)].check_truncation(offset)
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
        self.world.disk.remove(f"{self.directory}/{LOG_START_FILE}")
        self._promised_start = 0
        self._cut(0, offset)
        self.add_segment(offset)
        self.epochs, self.producers = EpochTable(), ProducerStates()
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
            path = f"{self.directory}/{LOG_START_FILE}"
            start = LogStart(offset, base_offset, epochs)
            with closing(disk.open(path + TEMPORARY_SUFFIX)) as file:
                file.truncate(0)
                for piece in encode_log_start(start, self.producers):
                    file.write(file.size(), piece)
                    await yield_to_loop()
                    if self.closed or truncations != self.truncations:
                        return
            await disk.sync([path + TEMPORARY_SUFFIX], urgent=self._urgent)
            if self.closed or truncations != self.truncations:
                return
            disk.rename(path + TEMPORARY_SUFFIX, path)
            self._promised_start = offset
            await disk.sync([self.directory], urgent=self._urgent)
            if not self.closed and self._promised_start == offset:
                self.start_offset = offset
                self.epochs.forget_before(base_offset)
                first_kept = self.segment_number(base_offset)
                self._expired += reversed(self.segments[:first_kept])
                del self.segments[:first_kept]
                delay = self.config.file_delete_delay_ms / 1000
                self._tasks.start(self.remove_in_slices(self._expired, delay))

    async def remove_in_slices(self, segments: list[Segment], delay: float = 0) -> None:
        while segments and not self.closed:
            self.remove_files(segments.pop(), delay)
            if segments and not len(segments) % FILES_PER_SLICE:
                await yield_to_loop()

    async def settle(self) -> None:
        """Bring the producers' states up to the end of the log, and flush."""
        await self.replay_producers()
        await self.flush()

    async def replay_producers(self) -> None:
        while not self.closed and self.producers_offset < self.end_offset:
            segment = self.segments[self.segment_number(self.producers_offset)]
            try:
                position, offset = segment.locate(self.producers_offset)
                verified = verify_at(
                    segment, self.epochs, position, offset, SLICE_BYTES, SLICE_BYTES
                )
            except CorruptLog:
                # Any checkpoint knows the open transactions, so only some retries go unrecognised.
                checkpoint = read_checkpoint(self.world.disk, segment.checkpoint_path)
                if checkpoint is None or checkpoint.segment.end_offset <= self.producers_offset:
                    raise
                self.producers = self.producers.followed_by(checkpoint.producer_table())
                self.producers_offset = checkpoint.segment.end_offset
                continue
            now = self.world.clock.wall_milliseconds()
            for header, _ in split_batches(verified.data):
                segment.note_producer(self.producers, position, header, now)
                position, self.producers_offset = position + header.size, header.end_offset
            await yield_to_loop()

    @property
    def flush_is_due(self) -> bool:
        return self.end_offset - self.flushed_offset >= self.config.flush_messages

    async def flush(self, *, checkpoint_interval: int = CHECKPOINT_INTERVAL_BYTES) -> None:
        """Make the log as it is now survive power loss, with a checkpoint if one is due."""
        async with self.flushing:
            while not self.closed:
                active = self.segments[-1]
                uncovered = active.size - active.checkpointed_size
                if uncovered >= checkpoint_interval:
                    self._plan_checkpoint(stopping=checkpoint_interval == 1)
                truncations, end_offset = self.truncations, self.end_offset
                checkpoints = dict(self._pending.checkpoints)
                await self._pending.sync(urgent=self._urgent)
                # After a truncation, these offsets may name other bytes than were synced.
                if truncations == self.truncations and not self.closed:
                    self.flushed_offset = end_offset
                    for number, planned in enumerate(checkpoints.items(), 1):
                        if truncations == self.truncations and not self.closed:
                            self._pending.write_checkpoint(*planned)
                        if not number % FILES_PER_SLICE:
                            await yield_to_loop()
                    return

    def close(self) -> None:
        self.closed = True
        for segment in (*self.segments, *self.superseded, *self._expired):
            segment.close()

    def mark_unsynced(self, segment: Segment) -> None:
        self._pending.paths[segment.path] = None

    def stored_producers_before(self, segment: Segment) -> ProducerStates | None:
        """Return stored states that have every transaction open at a segment's start, if any."""
        if not (number := self.segment_number(segment.base_offset)):
            return ProducerStates(read_log_start(self.world.disk, self.directory).producers)
        checkpoint = read_checkpoint(self.world.disk, self.segments[number - 1].checkpoint_path)
        if checkpoint is None or checkpoint.segment.end_offset != segment.base_offset:
            return None
        return checkpoint.producer_table()

    def renew_checkpoint(self, segment: Segment) -> None:
        """Have the next flush store the checksums of indexes that were rebuilt."""
        stored = read_checkpoint(self.world.disk, segment.checkpoint_path)
        checkpoint = self._pending.checkpoints.pop(segment, stored)
        if checkpoint is not None and checkpoint.segment.size == segment.size:
            self._plan(segment, structs.replace(checkpoint, segment=segment.summary()))
        else:
            self.world.disk.remove(segment.checkpoint_path)
            self.world.disk.sync_now(self.directory)
            segment.checkpointed_size = 0

    def remove_files(self, segment: Segment, delay: float = 0) -> None:
        segment.close()
        self._pending.checkpoints.pop(segment, None)
        for path in (segment.checkpoint_path, *(index.path for index in segment.indexes)):
            self.world.disk.remove(path)
        if delay:
            self._discards.add(segment.path, delay)
        else:
            discard(self.world, self._tasks, segment.path)

    async def _flush_later(self) -> None:
        await asyncio.sleep(self.config.flush_ms / 1000)
        self._planned_flush_ms = LONG_MAX
        await self.flush()

    def _cut(self, kept_segments: int, offset: int) -> None:
        """Remove the later segments, and any checkpoint that describes bytes from `offset` on."""
        self.truncations += 1
        removed_a_file = len(self.segments) > kept_segments or bool(self.superseded)
        # Once the log starts afresh, new segments may take the names of expired ones.
        for leftovers in (self.superseded, [] if kept_segments else self._expired):
            while leftovers:
                self.remove_files(leftovers.pop())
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
            self._pending.checkpoints.pop(last, None)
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
            checkpoint = read_checkpoint(self.world.disk, segment.checkpoint_path)
            if checkpoint is not None and not checkpoint.partial:
                self.producers = checkpoint.producer_table()
                self.producers_offset = checkpoint.segment.end_offset
                return
        log_start = ProducerStates(read_log_start(self.world.disk, self.directory).producers)
        self.producers_offset = self.segments[0].base_offset
        # A log start that is being replaced may already describe some of these segments.
        self.producers = ProducerStates(log_start.below(self.producers_offset, log_start.producers))

    def _plan_checkpoint(self, *, stopping: bool = False) -> None:
        segment = self.segments[-1]
        if segment.size > segment.checkpointed_size and self.producers_offset == self.end_offset:
            whole = stopping or is_worth_storing(self.producers, self._bytes_since_producers)
            summary = segment.summary()
            self._plan(segment, make_checkpoint(summary, self.epochs, self.producers, whole=whole))

    def _plan(self, segment: Segment, checkpoint: Checkpoint) -> None:
        self._pending.checkpoints[segment] = checkpoint
        self._pending.paths.update(dict.fromkeys(index.path for index in segment.indexes))
        self._pending.paths[self.directory] = None
