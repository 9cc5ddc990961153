"""One round of compaction of one log, in slices."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from floodmark.protocol import batch as batches
from floodmark.protocol.batch import Header, Record
from floodmark.protocol.compression import Codec, Decompressor, TooSlow
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import DiskFull
from floodmark.storage.aborted import aborted_between
from floodmark.storage.compaction.history import History, read_history, write_history
from floodmark.storage.compaction.record_filter import Aborts, RecordFilter, fingerprint
from floodmark.storage.compaction.rewrite import LogChanged, Rewrite
from floodmark.storage.log import Log
from floodmark.storage.producers import ProducerStates
from floodmark.storage.rolling import MAX_RELATIVE_OFFSET
from floodmark.storage.segment import Segment
from floodmark.storage.verification import read_verified

SLICE_BYTES = 64 * 1024
RECORDS_PER_SLICE = 1000
BYTES_PER_KEY = 160
"""What one entry of the key map costs in memory."""


async def compact(
    log: Log,
    tasks: Tasks,
    stable_offset: int,
    memory: int,
    *,
    all_in_sync: Callable[[], bool],
    has_room: Callable[[], bool],
) -> bool:
    """Run a round if one is due, on the closed segments below the stable offset.

    Tombstones and markers go only while all replicas are in sync: one that missed a tombstone
    would keep the value for ever, and one that missed a marker would keep the transaction open.
    Their place is flagged, for a replica that is copied from several leaders in turn (K5).
    """
    config, now, history = log.config, log.world.clock.wall_milliseconds(), read_history(log)
    overdue = _has_overdue_records(log, history, now)
    horizon = history.cleaned_by(now - config.delete_retention_ms) if all_in_sync() else 0
    segments = []
    for segment in log.segments[:-1]:
        too_young = (
            config.min_compaction_lag_ms
            and segment.max_timestamp > now - config.min_compaction_lag_ms
        )
        if segment.end_offset > stable_offset or too_young:
            break
        segments.append(segment)
    dirty = sum(
        each.size - each.position_of(max(history.cleaned_offset, each.base_offset))
        for each in segments
        if each.end_offset > history.cleaned_offset
    )
    dirty_enough = dirty >= config.min_cleanable_dirty_ratio * sum(each.size for each in segments)
    reach = segments[-1].end_offset if segments else 0
    has_expired = history.first_waiting is not None and history.first_waiting < min(horizon, reach)
    if has_expired or (dirty and (dirty_enough or overdue)):

        def may_go_on() -> bool:
            return has_room() and (not horizon or all_in_sync())

        with suppress(LogChanged, DiskFull):
            await _Round(log, tasks, segments, may_go_on).run(
                history, horizon, max(memory // BYTES_PER_KEY, 1)
            )
            return True
    return False


def _has_overdue_records(log: Log, history: History, now: int) -> bool:
    """For max.compaction.lag.ms, which also closes the active segment."""
    oldest = now - log.config.max_compaction_lag_ms
    dirty = [
        each
        for each in log.segments
        if each.end_offset > max(history.cleaned_offset, each.base_offset)
    ]
    overdue = [each for each in dirty if 0 <= each.first_timestamp < oldest]
    if log.segments[-1] in overdue:
        log.roll()
    return bool(overdue)


class _Round:
    def __init__(
        self, log: Log, tasks: Tasks, segments: list[Segment], may_go_on: Callable[[], bool]
    ) -> None:
        self._may_go_on = may_go_on
        self._log = log
        self._tasks = tasks
        self._segments = segments
        self._truncations = log.truncations
        self._start_offset = log.start_offset
        self._decompressor = Decompressor(on_the_loop=True)
        self._records_seen = 0

    async def run(self, history: History, horizon: int, max_keys: int) -> None:
        log = self._log
        await log.settle()
        self._check()
        start, end = self._segments[0].base_offset, self._segments[-1].end_offset
        aborted = aborted_between(log, start, end)
        last_offsets: dict[bytes, int] = {}
        reached = await self._map_keys(
            last_offsets, max(start, history.cleaned_offset), max_keys, Aborts(aborted)
        )
        record_filter, aborts = RecordFilter(last_offsets, horizon, log.producers), Aborts(aborted)
        remaining = [each for each in self._segments if each.base_offset < reached]
        while remaining:
            record_filter.await_markers(
                log.stored_producers_before(remaining[0]) or ProducerStates()
            )
            rewrite = Rewrite(log, self._tasks, remaining[0].base_offset)
            try:
                while remaining and self._fits(rewrite, remaining[0]):
                    await self._filter_segment(remaining.pop(0), rewrite, record_filter, aborts)
                if rewrite.changes_anything():
                    await rewrite.swap_in(self._truncations, self._may_go_on)
                self._check()
            finally:
                rewrite.abandon()
        self._check()
        now = log.world.clock.wall_milliseconds()
        history.add_round(reached, now, forget_before=now - log.config.delete_retention_ms)
        history.first_waiting = record_filter.first_waiting
        if record_filter.first_waiting is None and reached < history.cleaned_offset:
            # An earlier round got further, and what it left waiting was not seen by this one.
            history.first_waiting = reached
        write_history(log, history)

    async def _map_keys(
        self, last_offsets: dict[bytes, int], start: int, max_keys: int, aborts: Aborts
    ) -> int:
        """Note where each key last appears. Return the offset that this got to."""

        def note(record: Record) -> bool:
            if record.key is not None:
                last_offsets[fingerprint(record.key)] = record.offset
            return False

        async def visit(header: Header, batch: memoryview) -> bool:
            if len(last_offsets) >= max_keys:
                return False
            if not header.attributes & batches.CONTROL and not aborts.cover(header):
                await self._select(header, batch, note)
            return True

        return await self._each_batch(start, self._segments[-1].end_offset, visit)

    def _fits(self, rewrite: Rewrite, segment: Segment) -> bool:
        draft = rewrite.draft
        return not rewrite.sources or (
            draft.size + segment.size <= self._log.config.segment_bytes
            and segment.end_offset - draft.base_offset <= MAX_RELATIVE_OFFSET
        )

    async def _filter_segment(
        self, segment: Segment, rewrite: Rewrite, record_filter: RecordFilter, aborts: Aborts
    ) -> None:
        rewrite.sources.append(segment)
        index = segment.abort_index
        aborts_by_marker = {index[number][2]: index[number] for number in range(len(index))}

        async def visit(header: Header, batch: memoryview) -> bool:
            is_marker, kept = header.attributes & batches.CONTROL, []
            dropped_before = record_filter.dropped_deletions
            if not is_marker and not aborts.cover(header):
                kept = await self._select(header, batch, record_filter.keeps_record)
            stays = record_filter.keeps_batch(header, bool(kept))
            if record_filter.dropped_deletions > dropped_before:
                header.attributes |= batches.DROPPED_DELETION
            if stays:
                if is_marker or len(kept) == header.count:
                    rewrite.keep(header, batch)
                else:
                    rewrite.keep_thinned(header, await self._thinned(header, kept))
                if entry := aborts_by_marker.get(header.base_offset):
                    rewrite.draft.note_abort(*entry)
            else:
                rewrite.drop(header)
            return True

        await self._each_batch(segment.base_offset, segment.end_offset, visit)

    async def _each_batch(
        self, offset: int, end: int, visit: Callable[[Header, memoryview], Awaitable[bool]]
    ) -> int:
        """Stop before a batch for which `visit` returns False. Return the offset reached."""
        while found := self._log.read(offset, end, SLICE_BYTES, overshoot=True):
            for header, batch in batches.split_batches(read_verified(self._log, offset, found)):
                end_offset = header.end_offset
                if not await visit(header, batch):
                    return offset
                offset = end_offset
            await self._pause()
        return end

    async def _select(
        self, header: Header, batch: memoryview, wanted: Callable[[Record], bool]
    ) -> list[tuple[Record, memoryview]]:
        try:
            records = batches.record_bytes(header, batch, self._decompressor)
        except TooSlow:
            records = await self._in_a_thread(
                partial(batches.record_bytes, header, batch, Decompressor())
            )
        selected = []
        for each in batches.locate_records(header, records):
            if wanted(each[0]):
                selected.append(each)
            self._records_seen += 1
            if not self._records_seen % RECORDS_PER_SLICE:
                await self._pause()
        if len(records) > SLICE_BYTES:
            await self._pause()
        return selected

    async def _thinned(self, header: Header, kept: list[tuple[Record, memoryview]]) -> memoryview:
        work = partial(_with_only, header, kept)
        is_small = (
            len(kept) < RECORDS_PER_SLICE and sum(len(each[1]) for each in kept) < SLICE_BYTES
        )
        return work() if is_small else await self._in_a_thread(work)

    async def _in_a_thread(self, work: Callable[[], memoryview]) -> memoryview:
        result = await self._log.world.workers.run(work)
        self._check()
        return result

    async def _pause(self) -> None:
        await yield_to_loop()
        self._check()

    def _check(self) -> None:
        log = self._log
        unchanged = (log.truncations, log.start_offset) == (self._truncations, self._start_offset)
        if log.closed or not unchanged or not self._may_go_on():
            raise LogChanged


def _with_only(header: Header, kept: list[tuple[Record, memoryview]]) -> memoryview:
    """The batch keeps its offsets, which its producer's sequence numbers go by."""
    header.count = len(kept)
    header.max_timestamp = max((record.timestamp for record, _ in kept), default=-1)
    codec = header.attributes & batches.CODEC_MASK if kept else Codec.NONE
    return batches.with_records(header, b"".join(data for _, data in kept), codec)
