"""A sorted file of fixed-size entries: one of a segment's indexes."""

from bisect import bisect_left
from struct import Struct

from floodmark.runtime.world import Disk, File

OFFSET_ENTRY = Struct(">ii")
"""A batch's last offset, relative to the segment's base, and the batch's position."""
TIME_ENTRY = Struct(">qi")
"""The largest timestamp so far, and the relative last offset of the first batch that has it."""
ABORT_ENTRY = Struct(">2xqqqq")
"""An aborted transaction's producer, first offset and marker, and the stable offset after it."""

MAX_UNWRITTEN_BYTES = 4096


class Index:
    """Only the newest entries are in memory, so memory does not grow with the log."""

    def __init__(self, disk: Disk, path: str, entry: Struct) -> None:
        self.path = path
        self._disk = disk
        self._entry = entry
        self._file: File | None = None
        self._written = 0
        self._unwritten = bytearray()

    def __len__(self) -> int:
        return self._written + len(self._unwritten) // self._entry.size

    def __getitem__(self, number: int) -> tuple[int, ...]:
        size = self._entry.size
        if number >= self._written:
            return self._entry.unpack_from(self._unwritten, (number - self._written) * size)
        return self._entry.unpack(self._opened().read(number * size, size))

    def count_below(self, column: int, value: int) -> int:
        return bisect_left(self, value, key=lambda entry: entry[column])

    def append(self, *columns: int) -> None:
        self._unwritten += self._entry.pack(*columns)
        if len(self._unwritten) >= MAX_UNWRITTEN_BYTES:
            self.write_out()

    def write_out(self) -> None:
        if self._unwritten:
            self._opened().write(self._written * self._entry.size, self._unwritten)
            self._written, self._unwritten = len(self), bytearray()

    def create(self) -> None:
        self._opened()

    def stored_count(self) -> int:
        return self._opened().size() // self._entry.size if self._disk.exists(self.path) else 0

    def adopt(self, count: int) -> None:
        """Trust the first entries that an earlier run stored, and drop the others."""
        self._written, self._unwritten = count, bytearray()
        if self._disk.exists(self.path) and self._opened().size() != count * self._entry.size:
            self._opened().truncate(count * self._entry.size)

    def truncate(self, count: int) -> None:
        if count < self._written:
            self.adopt(count)
        else:
            del self._unwritten[(count - self._written) * self._entry.size :]

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _opened(self) -> File:
        if self._file is None:
            self._file = self._disk.open(self.path)
        return self._file
