"""Checks the records of a batch without turning them into objects.

This is the only per-record work on the write path. Cython compiles it with the types in
`record_walk.pxd`, bounds checks included; uncompiled it gives the same answers, slowly.
"""

from floodmark.runtime.tasks import offer_the_gil


class RecordWalk:
    """A cursor over uncompressed records. Malformed input raises ValueError."""

    def __init__(self, records: bytes | memoryview) -> None:
        self.data = records
        self.position = 0
        self.limit = len(records)
        self.index = 0
        self.fields = 0
        self.timestamp_delta = 0
        self.smallest_timestamp_delta = 0
        self.largest_timestamp_delta = 0
        self.first_without_key = -1

    def check(self, count: int) -> None:
        """Walk exactly `count` records, numbered from 0, that fill the buffer."""
        while self.index < count:
            self._record()
            if self.index == 1 or self.timestamp_delta < self.smallest_timestamp_delta:
                self.smallest_timestamp_delta = self.timestamp_delta
            if self.index == 1 or self.timestamp_delta > self.largest_timestamp_delta:
                self.largest_timestamp_delta = self.timestamp_delta
        if self.position != self.limit:
            raise ValueError("bytes follow the last record")

    def find(self, count: int, timestamp_delta: int) -> int:
        """Return the index of the next record at or after that time, or -1."""
        while self.index < count:
            self._record()
            if self.timestamp_delta >= timestamp_delta:
                return self.index - 1
        return -1

    def _record(self) -> int:
        length = self._varint(32)
        if length < 1 or length > self.limit - self.position:
            raise ValueError("a record's length runs past the batch")
        end = self.position + length
        self.position += 1  # attributes, unused
        self.timestamp_delta = self._varint(64)
        if self._varint(32) != self.index:
            raise ValueError("record offsets are not consecutive")
        if self._skip(end) < 0 and self.first_without_key < 0:
            self.first_without_key = self.index
        self._skip(end)
        headers = self._varint(32)
        if headers < 0:
            raise ValueError("a record has a negative header count")
        while headers > 0:
            if self._skip(end) < 0:
                raise ValueError("a record header has a null key")
            self._skip(end)
            headers -= 1
        if self.position != end:
            raise ValueError("a record's fields do not fill its length")
        self.index += 1
        return 0

    def _skip(self, end: int) -> int:
        """Step over a key or a value, and return its length: -1 for null."""
        self.fields += 1
        if not self.fields & 0xFFFF:
            offer_the_gil()
        length = self._varint(32)
        if length < -1 or self.position > end or length > end - self.position:
            raise ValueError("a key or value runs past its record")
        if length > 0:
            self.position += length
        return length

    def _varint(self, width: int) -> int:
        """Read a number of at most `width` bits. Clients cannot read past a longer one."""
        bits = 0
        shift = 0
        while True:
            if self.position >= self.limit:
                raise ValueError("the batch ends inside a record")
            byte = self.data[self.position]
            self.position += 1
            if shift + 7 > width and byte >> (width - shift):
                raise ValueError("a number is too long for its field")
            bits |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
            shift += 7
        magnitude = bits >> 1
        return -magnitude - 1 if bits & 1 else magnitude
