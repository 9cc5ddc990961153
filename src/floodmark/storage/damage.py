"""Finds out what is wrong with a segment in which a read has failed.

If its batches are sound, the fault was in an index, and the indexes are rebuilt from them. If not,
nothing is changed: only another replica can replace a batch (D2).
"""

from contextlib import closing, suppress
from typing import NamedTuple

from floodmark.protocol.batch import split_batches
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import yield_to_loop
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.producers import ProducerStates
from floodmark.storage.segment import Segment
from floodmark.storage.verification import verify_at

SLICE_BYTES = 1024 * 1024
MAX_RANGES = 100
"""In one segment. The last then reaches to its end."""


class Damage(NamedTuple):
    path: str
    position: int
    offset: int
    end_offset: int
    """From here on, the log can be read again."""
    segment_offset: int
    """Where the segment begins, and so where the log can be cut without reading anything."""

    def __str__(self) -> str:
        return str(CorruptLog(self.path, self.position, self.offset))


async def examine(log: Log, path: str) -> list[Damage]:
    """Read the segment that a file belongs to, and return the damage that is left."""
    base_offset = int(path.rpartition("/")[2].partition(".")[0])
    number = log.segment_number(base_offset)
    if log.closed or number < 0:
        return []
    # Aborted transactions can be indexed only from a point at which the open ones are known.
    first = number
    while (producers := log.stored_producers_before(log.segments[first])) is None:
        first -= 1
    for segment in log.segments[first : number + 1]:
        if not await _reindex(log, segment, producers):
            # Perhaps not the segment that was asked about, whose own damage must be told too.
            asked = log.segments[log.segment_number(base_offset)]
            return [
                each
                for one in dict.fromkeys([segment, asked])
                for each in await _find_damage(log, one)
            ]
    return []


def verify_indexes(log: Log, offset: int) -> None:
    """Check those of the segment that begins at an offset, if one does."""
    segment = log.segments[log.segment_number(offset)]
    for index in segment.indexes if offset in (segment.base_offset, log.start_offset) else ():
        index.verify()


async def _reindex(log: Log, segment: Segment, producers: ProducerStates) -> bool:
    """Return False, with nothing changed, if a batch is damaged or the segment has changed."""
    if not _still_holds(log, segment):
        return False
    truncations = log.truncations
    rebuilt = Segment(log.world.disk, log.directory, segment.base_offset)
    for index in rebuilt.indexes:
        index.stays_in_memory = True
    with closing(rebuilt.file):
        while rebuilt.size < segment.size:
            try:
                data, _, _ = verify_at(
                    segment, log.epochs, rebuilt.size, rebuilt.end_offset, SLICE_BYTES, SLICE_BYTES
                )
            except CorruptLog:
                return False
            for header, _ in split_batches(data):
                rebuilt.note_producer(producers, rebuilt.size, header, 0)
                rebuilt.note(header, log.config.index_interval_bytes)
            if rebuilt.size < segment.size:
                await yield_to_loop()
                if truncations != log.truncations or not _still_holds(log, segment):
                    return False
    Mark.D2_INDEXES_REBUILT.reach()
    segment.take_indexes(rebuilt)
    log.renew_checkpoint(segment)
    return True


async def _find_damage(log: Log, segment: Segment) -> list[Damage]:
    found: list[Damage] = []
    truncations, position, offset = log.truncations, 0, segment.base_offset
    while offset < segment.end_offset:
        if truncations != log.truncations or not _still_holds(log, segment):
            return []
        try:
            data, offset, _ = verify_at(
                segment, log.epochs, position, offset, SLICE_BYTES, SLICE_BYTES
            )
            position += len(data)
        except CorruptLog:
            after = (
                _next_sound_batch(log, segment, position, offset)
                if len(found) < MAX_RANGES
                else None
            )
            next_position, end_offset = after or (segment.size, segment.end_offset)
            found.append(Damage(segment.path, position, offset, end_offset, segment.base_offset))
            position, offset = next_position, end_offset
        await yield_to_loop()
    return found


def _still_holds(log: Log, segment: Segment) -> bool:
    return not log.closed and log.segments[log.segment_number(segment.base_offset)] is segment


def _next_sound_batch(
    log: Log, segment: Segment, position: int, offset: int
) -> tuple[int, int] | None:
    """Reading can go on at the next batch if the header is whole, or else at an indexed one."""
    candidates = []
    with suppress(CorruptLog):
        candidates.append(next(segment.headers(position))[1].end_offset)
    with suppress(CorruptLog):
        index = segment.offset_index
        if (number := index.count_below(1, position + 1)) < len(index):
            candidates.append(segment.base_offset + index[number][0])
    for candidate in candidates:
        with suppress(CorruptLog):
            if (located := segment.locate(candidate))[1] > offset:
                verify_at(segment, log.epochs, *located, 0, 0)
                return located
    return None
