"""Finds offsets by time."""

from collections.abc import Iterator
from typing import NamedTuple

from floodmark.protocol.batch import LOG_APPEND_TIME, Header, is_intact, read_records, record_bytes
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.record_walk import RecordWalk
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment

MAX_DELTA = 2**63 - 1


class Found(NamedTuple):
    offset: int
    timestamp: int


def first_at_or_after(log: Log, timestamp: int, decompressor: Decompressor) -> Found | None:
    for segment in log.segments:
        if segment.max_timestamp < timestamp:
            continue
        first = max(segment.position_before_time(timestamp), _first_position(log, segment))
        for position, header in segment.headers(first):
            if header.max_timestamp < timestamp:
                continue
            for found in _in_batch(segment, position, header, timestamp, decompressor):
                if found.offset >= log.start_offset:
                    return found
    return None


def with_largest_timestamp(log: Log, decompressor: Decompressor) -> Found | None:
    def largest_in(segment: Segment) -> int:
        if segment.offset_of_max_timestamp >= log.start_offset:
            return segment.max_timestamp
        kept = segment.headers(_first_position(log, segment))
        return max((header.max_timestamp for _, header in kept), default=-1)

    largest = max(map(largest_in, log.segments))
    return first_at_or_after(log, largest, decompressor) if largest >= 0 else None


def _first_position(log: Log, segment: Segment) -> int:
    return segment.position_of(log.start_offset) if log.start_offset > segment.base_offset else 0


def _in_batch(
    segment: Segment, position: int, header: Header, timestamp: int, decompressor: Decompressor
) -> Iterator[Found]:
    batch = memoryview(segment.file.read(position, header.size))
    if not is_intact(header, batch):
        raise CorruptLog(segment.path, position, header.base_offset)
    if header.count <= header.last_offset_delta:
        # Compaction has left gaps, which the walk would take for damage.
        for record in read_records(header, batch):
            if record.timestamp >= timestamp:
                yield Found(record.offset, record.timestamp)
    elif header.attributes & LOG_APPEND_TIME:
        for offset in range(header.base_offset, header.end_offset):
            yield Found(offset, header.max_timestamp)
    else:
        walk = RecordWalk(record_bytes(header, batch, decompressor))
        delta = min(timestamp - header.base_timestamp, MAX_DELTA)
        while (index := walk.find(header.count, delta)) >= 0:
            yield Found(header.base_offset + index, header.base_timestamp + walk.timestamp_delta)
