"""A log as its readers see it: segments that follow each other without a gap."""

from bisect import bisect_right
from collections.abc import Iterator

from floodmark.protocol.batch import Header, is_intact
from floodmark.runtime.world import FileRange
from floodmark.storage.epochs import EpochTable
from floodmark.storage.errors import CorruptLog
from floodmark.storage.segment import Segment


class Segments:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.epochs = EpochTable()

    def read(self, offset: int, limit: int, max_bytes: int, *, overshoot: bool) -> FileRange | None:
        """Return whole batches of one segment, from the one holding `offset`, below `limit`.

        With `overshoot`, the first batch is returned even if it is larger than `max_bytes`.
        The bytes are not checked: `verification.py` does that.
        """
        if offset >= limit:
            return None
        segment = self.segments[self.segment_number(offset)]
        start = segment.position_of(offset)
        stop = segment.size if limit >= segment.end_offset else segment.position_of(limit)
        if stop - start > max_bytes and stop > start:
            stop = segment.boundary_at_or_before(start + max(max_bytes, 0))
            if stop <= start:
                stop = start + (next(segment.headers(start))[1].size if overshoot else 0)
        return FileRange(segment.file, start, stop - start) if stop > start else None

    def skip_empty_batches(self, offset: int, limit: int) -> int:
        """Return where the next batch with records is, or the last empty one before the limit.

        Some clients fail on a fetch that holds only empty batches.
        """
        while offset < limit:
            segment = self.segments[self.segment_number(offset)]
            position, base_offset = segment.locate(offset)
            _, header = next(segment.headers(position))
            if header.count or header.end_offset >= limit:
                break
            empty = memoryview(segment.file.read(position, header.size))
            if header.base_offset != base_offset or not is_intact(header, empty):
                raise CorruptLog(segment.path, position, offset)
            offset = header.end_offset
        return offset

    def can_grow(self, found: FileRange) -> bool:
        """A read ends with its segment, and only the last segment gets more batches."""
        return found.file is self.segments[-1].file

    def headers_from(self, offset: int) -> Iterator[Header]:
        for segment in self.segments[self.segment_number(offset) :]:
            position = segment.position_of(max(offset, segment.base_offset))
            yield from (header for _, header in segment.headers(position))

    def segment_number(self, offset: int) -> int:
        if offset >= self.segments[-1].base_offset:
            return len(self.segments) - 1
        return bisect_right(self.segments, offset, key=lambda each: each.base_offset) - 1

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)
