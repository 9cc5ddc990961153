"""One file of record batches, with its indexes."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress

from floodmark.protocol.batch import CONTROL, HEADER_BYTES, MAGIC, Header, read_header
from floodmark.protocol.markers import read_marker
from floodmark.runtime.world import Disk
from floodmark.storage.checkpoint import SegmentSummary
from floodmark.storage.errors import CorruptLog
from floodmark.storage.files import read_or_nothing
from floodmark.storage.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY, Index
from floodmark.storage.producers import ProducerStates

RECENT_BATCHES = 128
LOG_SUFFIX = ".log"
CHECKPOINT_SUFFIX = ".checkpoint"


class Segment:
    def __init__(self, disk: Disk, directory: str, base_offset: int, draft: str = "") -> None:
        """`draft` is added to the name of each file, for a segment that is not yet in use."""
        stem = f"{directory}/{base_offset:020}"
        self.base_offset = base_offset
        self.path = stem + LOG_SUFFIX + draft
        self.checkpoint_path = stem + CHECKPOINT_SUFFIX
        self.file = disk.open(self.path)
        self.offset_index = Index(disk, f"{stem}.index{draft}", OFFSET_ENTRY)
        self.time_index = Index(disk, f"{stem}.timeindex{draft}", TIME_ENTRY)
        self.abort_index = Index(disk, f"{stem}.txnindex{draft}", ABORT_ENTRY)
        self.indexes = (self.offset_index, self.time_index, self.abort_index)

        self.size = 0
        self.end_offset = base_offset
        self.first_timestamp = -1
        self.max_timestamp = -1
        self.offset_of_max_timestamp = -1
        self.opened_at = self.written_at = 0
        """When this run opened it, and last added to it: its age, if its records give none."""
        self.checkpointed_size = 0
        self._indexed_position = 0
        self._indexed_timestamp = self._indexed_marker = -1
        self.forget_recent()

    def forget_recent(self) -> None:
        # The latest boundaries between batches. Readers near the end need no index and no read.
        self._recent_offsets = array("q", [self.end_offset])
        self._recent_positions = array("q", [self.size])

    def note(self, header: Header, index_interval: int) -> None:
        """Account for a batch that the file now holds at its end."""
        position = self.size
        self.size = position + header.size
        self.end_offset = end_offset = header.end_offset
        if not position or self.first_timestamp < 0:
            self.first_timestamp = header.max_timestamp
        if header.max_timestamp > self.max_timestamp:
            self.max_timestamp, self.offset_of_max_timestamp = header.max_timestamp, end_offset - 1
        if position - self._indexed_position > index_interval:
            self._indexed_position = position
            self.offset_index.append(end_offset - 1 - self.base_offset, position)
            if self.max_timestamp > self._indexed_timestamp:
                self._indexed_timestamp = self.max_timestamp
                relative = self.offset_of_max_timestamp - self.base_offset
                self.time_index.append(self.max_timestamp, relative)
        self._recent_offsets.append(end_offset)
        self._recent_positions.append(self.size)
        if len(self._recent_offsets) > 2 * RECENT_BATCHES:
            del self._recent_offsets[:RECENT_BATCHES], self._recent_positions[:RECENT_BATCHES]

    def headers(self, position: int) -> Iterator[tuple[int, Header]]:
        """Yield the position and header of each batch from a boundary on."""
        offset = None if position else self.base_offset
        if not 0 <= position <= self.size:
            raise CorruptLog(self.offset_index.path, position, None)
        while position < self.size:
            data = read_or_nothing(self.file, position, HEADER_BYTES)
            header = read_header(data.ljust(HEADER_BYTES, b"\0"))
            fits = HEADER_BYTES <= header.size <= self.size - position
            if header.magic != MAGIC or not fits or offset not in (None, header.base_offset):
                raise CorruptLog(self.path, position, offset)
            yield position, header
            offset = header.end_offset
            position += header.size

    def locate(self, offset: int) -> tuple[int, int]:
        """Return the position and the first offset of the batch that holds an offset.

        Past the last batch, that is the size and the end offset.
        """
        if offset >= self._recent_offsets[0]:
            number = bisect_right(self._recent_offsets, offset) - 1
            return self._recent_positions[number], self._recent_offsets[number]
        if offset <= self.base_offset:
            return 0, self.base_offset
        below = self.offset_index.count_below(0, offset + 1 - self.base_offset)
        last, start = self.offset_index[below - 1] if below else (None, 0)
        for position, header in self.headers(start):
            # No CRC covers an offset. The index vouches for the first, and each for the next.
            if position == start and last not in (None, header.end_offset - 1 - self.base_offset):
                raise CorruptLog(self.path, position, offset)
            if header.end_offset > offset:
                return position, header.base_offset
        raise CorruptLog(self.path, self.size, offset)

    def position_of(self, offset: int) -> int:
        return self.locate(offset)[0]

    def boundary_at_or_before(self, limit: int) -> int:
        if limit >= self._recent_positions[0]:
            return self._recent_positions[bisect_right(self._recent_positions, limit) - 1]
        below = self.offset_index.count_below(1, limit + 1)
        boundary = self.offset_index[below - 1][1] if below else 0
        # What lies before a damaged header can still be read.
        with suppress(CorruptLog):
            for position, header in self.headers(boundary):
                if position + header.size > limit:
                    break
                boundary = position + header.size
        return boundary

    def note_producer(
        self, producers: ProducerStates, position: int, header: Header, now: int
    ) -> None:
        """Bring producers' states, and the index of aborted transactions, past one batch."""
        if not header.attributes & CONTROL:
            producers.note(header, now)
            return
        marker = read_marker(header, memoryview(self.file.read(position, header.size)))
        first = producers.note_marker(marker, header.base_offset, now)
        if first is not None and not marker.committed:
            stable = producers.first_open(header.end_offset)
            self.note_abort(marker.producer_id, first, header.base_offset, stable)

    def note_abort(self, producer_id: int, first: int, marker: int, stable: int) -> None:
        # Producer state is rebuilt over markers that are indexed already.
        if marker > self._indexed_marker:
            self._indexed_marker = marker
            self.abort_index.append(producer_id, first, marker, stable)

    def offset_before_time(self, timestamp: int) -> int:
        """Return an offset shortly before the first batch that reaches a timestamp."""
        # The time index is brought up to date at each entry of the offset index, so nothing
        # before the entry that precedes this one can have reached the timestamp.
        times, entries = self.time_index, len(self.offset_index)
        if (below := times.count_below(0, timestamp)) < len(times):
            entries = self.offset_index.count_below(0, times[below][1])
        return self.base_offset + (self.offset_index[entries - 1][0] if entries else 0)

    def check_truncation(self, offset: int) -> None:
        """Read all that `truncate` will, so that damage cannot stop it halfway."""
        if size := self.position_of(offset):
            for index in self.indexes:
                index.verify()
            below = self.offset_index.count_below(1, size)
            for position, header in self.headers(self.offset_index[below - 1][1] if below else 0):
                if position + header.size >= size:
                    return

    def truncate(self, offset: int) -> None:
        """Remove the batch that holds an offset, and all after it."""
        self.size = self.position_of(offset)
        self.file.truncate(self.size)
        if not self.size:
            for index in self.indexes:
                index.adopt(0)
        self.offset_index.truncate(self.offset_index.count_below(1, self.size))
        self._indexed_position = self._indexed_before(self.end_offset)
        kept = [header for _, header in self.headers(self._indexed_position)]
        self.end_offset = kept[-1].end_offset if kept else self.base_offset

        self.abort_index.truncate(self.abort_index.count_below(2, self.end_offset))
        self.time_index.truncate(self.time_index.count_below(1, self.end_offset - self.base_offset))
        self.max_timestamp, self.offset_of_max_timestamp = self._last_time_entry()
        self.resume_indexes()
        for header in kept:
            if header.max_timestamp > self.max_timestamp:
                self.max_timestamp = header.max_timestamp
                self.offset_of_max_timestamp = header.end_offset - 1
        self.forget_recent()

    def summary(self) -> SegmentSummary:
        """Describe the segment as it is, writing out the indexes that the description counts on."""
        # Kafka's tools expect these two beside every segment.
        self.offset_index.create()
        self.time_index.create()
        for index in self.indexes:
            index.write_out()
        return SegmentSummary(
            self.size,
            self.end_offset,
            self.first_timestamp,
            self.max_timestamp,
            self.offset_of_max_timestamp,
            len(self.offset_index),
            len(self.time_index),
            len(self.abort_index),
            [list(index.checksums) for index in self.indexes],
        )

    def has_indexes_of(self, summary: SegmentSummary) -> bool:
        return (
            self.offset_index.stored_count() >= summary.offset_entries
            and self.time_index.stored_count() >= summary.time_entries
            and self.abort_index.stored_count() >= summary.abort_entries
        )

    def adopt(self, summary: SegmentSummary) -> None:
        self.size = self.checkpointed_size = summary.size
        self.end_offset = summary.end_offset
        self.first_timestamp = summary.first_timestamp
        self.max_timestamp = summary.max_timestamp
        self.offset_of_max_timestamp = summary.offset_of_max_timestamp
        counts = (summary.offset_entries, summary.time_entries, summary.abort_entries)
        checksums = summary.index_checksums or (None, None, None)
        for index, count, pages in zip(self.indexes, counts, checksums, strict=True):
            index.adopt(count, pages)
        self._note_last_abort()
        self.forget_recent()

    def take_indexes(self, rebuilt: "Segment") -> None:
        """Replace the indexes by those built in memory while the same batches were noted."""
        for old, new in zip(self.indexes, rebuilt.indexes, strict=True):
            old.close()
            new.replace_file()
        self.offset_index, self.time_index, self.abort_index = self.indexes = rebuilt.indexes
        self.resume_indexes()

    def close(self) -> None:
        self.file.close()
        for index in self.indexes:
            index.close()

    def resume_indexes(self) -> None:
        """Read where each index ends, before more batches are noted."""
        offsets = self.offset_index
        self._indexed_position = offsets[len(offsets) - 1][1] if len(offsets) else 0
        self._indexed_timestamp = self._last_time_entry()[0]
        self._note_last_abort()

    def _note_last_abort(self) -> None:
        aborts = self.abort_index
        self._indexed_marker = aborts[len(aborts) - 1][2] if len(aborts) else -1

    def _indexed_before(self, offset: int) -> int:
        below = self.offset_index.count_below(0, offset - self.base_offset)
        return self.offset_index[below - 1][1] if below else 0

    def _last_time_entry(self) -> tuple[int, int]:
        if not len(self.time_index):
            return -1, -1
        timestamp, relative = self.time_index[len(self.time_index) - 1]
        return timestamp, self.base_offset + relative
