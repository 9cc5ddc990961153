"""Finds offsets by time."""

from typing import NamedTuple

from floodmark.protocol.batch import LOG_APPEND_TIME, Header, record_bytes
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.record_walk import RecordWalk
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment

LARGEST_DELTA = 2**63 - 1


class Found(NamedTuple):
    offset: int
    timestamp: int


def first_at_or_after(log: Log, timestamp: int, decompressor: Decompressor) -> Found | None:
    for segment in log.segments:
        if segment.max_timestamp < timestamp:
            continue
        for position, header in segment.headers(segment.position_before_time(timestamp)):
            if header.max_timestamp >= timestamp:
                return _in_batch(segment, position, header, timestamp, decompressor)
    return None


def with_largest_timestamp(log: Log, decompressor: Decompressor) -> Found | None:
    largest = max(segment.max_timestamp for segment in log.segments)
    return first_at_or_after(log, largest, decompressor) if largest >= 0 else None


def _in_batch(
    segment: Segment, position: int, header: Header, timestamp: int, decompressor: Decompressor
) -> Found:
    if header.attributes & LOG_APPEND_TIME:
        return Found(header.base_offset, header.max_timestamp)
    batch = memoryview(segment.file.read(position, header.size))
    walk = RecordWalk(record_bytes(header, batch, decompressor))
    index = walk.find(header.count, min(timestamp - header.base_timestamp, LARGEST_DELTA))
    return Found(header.base_offset + index, header.base_timestamp + walk.timestamp_delta)
