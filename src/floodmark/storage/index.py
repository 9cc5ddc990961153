"""A sorted file of fixed-size entries: one of a segment's indexes.

Kafka's formats leave no room for a checksum. So each page's is kept in memory and in the segment's
checkpoint, and no entry is used unless its page matches (D1).
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from struct import Struct
from zlib import crc32

from floodmark.runtime.world import Disk, DiskFull, File
from floodmark.storage.errors import CorruptLog
from floodmark.storage.files import read_or_nothing

OFFSET_ENTRY = Struct(">ii")
"""A batch's last offset, relative to the segment's base, and the batch's position."""
TIME_ENTRY = Struct(">qi")
"""The largest timestamp so far, and the relative last offset of the first batch that has it."""
ABORT_ENTRY = Struct(">2xqqqq")
"""An aborted transaction's producer, first offset and marker, and the stable offset after it."""

MAX_UNWRITTEN_BYTES = 4096
ENTRIES_PER_PAGE = 64


class Index:
    """Only the newest entries are in memory, so memory does not grow with the log."""

    def __init__(self, disk: Disk, path: str, entry: Struct) -> None:
        self.path = path
        self._disk = disk
        self._entry = entry
        self._file: File | None = None
        self._written = 0
        self._unwritten = bytearray()
        self.checksums = array("I")
        self.stays_in_memory = False
        """Entries stay in memory, since the file is still that of the index being replaced."""

    def __len__(self) -> int:
        return self._written + len(self._unwritten) // self._entry.size

    def __getitem__(self, number: int) -> tuple[int, ...]:
        size = self._entry.size
        if number >= self._written:
            return self._entry.unpack_from(self._unwritten, (number - self._written) * size)
        page, within = divmod(number, ENTRIES_PER_PAGE)
        return self._entry.unpack_from(self._read_page(page), within * size)

    def count_below(self, column: int, value: int) -> int:
        count = bisect_left(range(len(self)), value, key=lambda each: self._unchecked(each)[column])
        # The search ends between two entries that it has read. If they are sound, it is right.
        for page in {
            each // ENTRIES_PER_PAGE for each in (count - 1, count) if 0 <= each < self._written
        }:
            self._read_page(page)
        return count

    def append(self, *columns: int) -> None:
        self._unwritten += self._entry.pack(*columns)
        if len(self._unwritten) >= MAX_UNWRITTEN_BYTES and not self.stays_in_memory:
            # The batch is stored by now, so its entry must wait in memory rather than fail.
            with suppress(DiskFull):
                self.write_out()

    def write_out(self) -> None:
        if self._unwritten:
            self._opened().write(self._written * self._entry.size, self._unwritten)
            self._note_written(self._unwritten)
            self._unwritten = bytearray()

    def verify(self) -> None:
        for page in range(len(self.checksums)):
            self._read_page(page)

    def replace_file(self) -> None:
        """Write out the entries that stayed in memory, in place of whatever the file holds."""
        self.stays_in_memory = False
        self._cut_file()
        self.write_out()

    def create(self) -> None:
        self._opened()

    def stored_count(self) -> int:
        return self._opened().size() // self._entry.size if self._disk.exists(self.path) else 0

    def adopt(self, count: int, checksums: Sequence[int] | None = None) -> None:
        """Take the first entries that an earlier run stored, and drop the others."""
        self._written, self._unwritten, self.checksums = 0, bytearray(), array("I", checksums or ())
        if checksums is not None:
            self._written = count
        elif count:
            self._note_written(self._opened().read(0, count * self._entry.size))
        self._cut_file()

    def truncate(self, count: int) -> None:
        if count >= self._written:
            del self._unwritten[(count - self._written) * self._entry.size :]
            return
        page, within = divmod(count, ENTRIES_PER_PAGE)
        last = [crc32(self._read_page(page)[: within * self._entry.size])] if within else []
        self.adopt(count, [*self.checksums[:page], *last])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _unchecked(self, number: int) -> tuple[int, ...]:
        size = self._entry.size
        if number >= self._written:
            return self[number]
        return self._entry.unpack(
            read_or_nothing(self._opened(), number * size, size).ljust(size, b"\0")
        )

    def _read_page(self, page: int) -> bytes:
        first, size = page * ENTRIES_PER_PAGE, self._entry.size
        length = min(ENTRIES_PER_PAGE, self._written - first) * size
        data = read_or_nothing(self._opened(), first * size, length)
        if len(data) < length or crc32(data) != self.checksums[page]:
            raise CorruptLog(self.path, first * size, None)
        return data

    def _note_written(self, entries: bytes | bytearray) -> None:
        rest, size = memoryview(entries), self._entry.size
        while rest:
            within = self._written % ENTRIES_PER_PAGE
            part = rest[: (ENTRIES_PER_PAGE - within) * size]
            self.checksums.append(crc32(part, self.checksums.pop() if within else 0))
            self._written += len(part) // size
            rest = rest[len(part) :]

    def _cut_file(self) -> None:
        size = self._written * self._entry.size
        if self._disk.exists(self.path) and self._opened().size() != size:
            self._opened().truncate(size)

    def _opened(self) -> File:
        if self._file is None:
            self._file = self._disk.open(self.path)
        return self._file
