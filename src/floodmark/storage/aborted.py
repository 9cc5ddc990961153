"""Which transactions in a range of a log were aborted."""

from collections.abc import Iterator
from typing import NamedTuple

from floodmark.storage.log import Log


class Aborted(NamedTuple):
    first_offset: int
    producer_id: int
    marker_offset: int


def has_aborts(log: Log, offset: int) -> bool:
    return any(len(each.abort_index) for each in log.segments[log.segment_number(offset) :])


def aborted_between(log: Log, start: int, end: int) -> list[Aborted]:
    """Return those that overlap the range, oldest first, as clients need them."""
    return sorted(_overlapping(log, start, end))


def _overlapping(log: Log, start: int, end: int) -> Iterator[Aborted]:
    for segment in log.segments[log.segment_number(start) :]:
        index = segment.abort_index
        for number in range(index.count_below(2, start), len(index)):
            producer_id, first, marker, stable = index[number]
            if first < end:
                yield Aborted(first, producer_id, marker)
            if stable >= end:
                # Nothing that began in the range was still open.
                return
