"""Finds offsets by time."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from floodmark.protocol.batch import (
    LOG_APPEND_TIME,
    Header,
    locate_records,
    record_bytes,
    split_batches,
)
from floodmark.protocol.compression import Decompressor, run_decompressing
from floodmark.protocol.record_walk import RecordWalk
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment
from floodmark.storage.verification import verify_at

MAX_DELTA = 2**63 - 1
READ_BYTES = 2048


class Found(NamedTuple):
    offset: int
    timestamp: int


async def first_at_or_after(log: Log, timestamp: int) -> Found | None:
    offset = log.start_offset
    while not log.closed and (candidate := next(_reaching(log, timestamp, offset), None)):
        search = partial(_search, *candidate, timestamp, log.start_offset)
        if found := await run_decompressing(log.world.workers, search):
            return found
        offset = candidate[0].end_offset
    return None


async def with_largest_timestamp(log: Log) -> Found | None:
    def largest_in(segment: Segment) -> int:
        if segment.offset_of_max_timestamp >= log.start_offset:
            return segment.max_timestamp
        kept = segment.headers(segment.position_of(log.start_offset))
        return max((header.max_timestamp for _, header in kept), default=-1)

    largest = max(map(largest_in, log.segments))
    return await first_at_or_after(log, largest) if largest >= 0 else None


def _reaching(log: Log, timestamp: int, start: int) -> Iterator[tuple[Header, memoryview]]:
    """Yield the batches from an offset on that have a record at or after a time."""
    for segment in log.segments:
        if segment.max_timestamp < timestamp:
            continue
        position, offset = segment.locate(max(segment.offset_before_time(timestamp), start))
        while position < segment.size:
            data, offset, _ = verify_at(
                segment, log.epochs, position, offset, READ_BYTES, READ_BYTES
            )
            position += len(data)
            yield from (each for each in split_batches(data) if each[0].max_timestamp >= timestamp)


def _search(
    header: Header, batch: memoryview, timestamp: int, start: int, decompressor: Decompressor
) -> Found | None:
    matches = _matches(header, record_bytes(header, batch, decompressor), timestamp)
    return next((each for each in matches if each.offset >= start), None)


def _matches(header: Header, records: memoryview, timestamp: int) -> Iterator[Found]:
    if header.is_thinned:
        # Compaction has left gaps, which the walk would take for damage.
        for record, _ in locate_records(header, records):
            if record.timestamp >= timestamp:
                yield Found(record.offset, record.timestamp)
    elif header.attributes & LOG_APPEND_TIME:
        for offset in range(header.base_offset, header.end_offset):
            yield Found(offset, header.max_timestamp)
    else:
        walk = RecordWalk(records)
        delta = min(timestamp - header.base_timestamp, MAX_DELTA)
        while (index := walk.find(header.count, delta)) >= 0:
            yield Found(header.base_offset + index, header.base_timestamp + walk.timestamp_delta)
