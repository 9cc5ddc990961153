"""Packs columns in Arrow's layout into records, without making an object of any row.

Cython compiles it with the types in `record_pack.pxd`, bounds checks included; uncompiled it gives
the same bytes, slowly.
"""

from array import array


class Cells:
    """A column of byte strings. Without a bitmap, none is null."""

    def __init__(self, bitmap: memoryview, starts: memoryview, data: memoryview) -> None:
        self.bitmap = bitmap
        self.starts = starts
        self.data = data

    def _length(self, row: int) -> int:
        if len(self.bitmap) and not self.bitmap[row >> 3] >> (row & 7) & 1:
            return -1
        return self.starts[row + 1] - self.starts[row]

    def _size(self, row: int) -> int:
        length = self._length(row)
        return _varint_size(length) + max(length, 0)

    def murmur2(self, row: int) -> int:
        """Return the hash by which Kafka's Java client places a key."""
        length = max(self._length(row), 0)
        position = self.starts[row]
        end = position + length
        prime = 0x5BD1E995
        mask = 0xFFFFFFFF
        state = 0x9747B28C
        state ^= length
        while position < end:
            word = 0
            taken = min(4, end - position)
            for index in range(taken):
                byte = self.data[position + index]
                word |= byte << 8 * index
            position += taken
            if taken == 4:
                word = word * prime & mask
                word = (word ^ word >> 24) * prime & mask
                state = (state * prime & mask) ^ word
            else:
                state = (state ^ word) * prime & mask
        state = (state ^ state >> 13) * prime & mask
        return (state ^ state >> 15) & (mask >> 1)


class RecordPack:
    """After `fill`, `buffer[:size]` holds `count` uncompressed records."""

    def __init__(
        self,
        keys: Cells,
        values: Cells,
        timestamps: memoryview,
        header_starts: memoryview,
        header_names: Cells,
        header_values: Cells,
    ) -> None:
        self.keys = keys
        self.values = values
        self.timestamps = timestamps
        self.header_starts = header_starts
        self.header_names = header_names
        self.header_values = header_values
        self.following = memoryview(array("q", [0]) * len(timestamps))
        self.buffer = bytearray()
        self.out = memoryview(self.buffer)
        self.size = 0
        self.count = 0
        self.base_timestamp = 0
        self.max_timestamp = 0

    def place(self, first: int, stop: int, partitions: int) -> list[int]:
        """Chain these rows by partition, and return each partition's first row, or -1.

        A row without a key goes by its value: a task that runs again then places it as before.
        """
        heads = memoryview(array("q", [-1]) * partitions)
        for row in range(stop - 1, first - 1, -1):
            partition = 0
            if partitions > 1:
                cells = self.values if self.keys._length(row) < 0 else self.keys
                partition = cells.murmur2(row) % partitions
            self.following[row] = heads[partition]
            heads[partition] = row
        return list(heads)

    def fill(self, row: int, max_bytes: int) -> int:
        """Pack one row of a chain, and more while they fit. Return the next row, or -1."""
        self.size = self.count = 0
        self.base_timestamp = self.max_timestamp = self.timestamps[row]
        while row >= 0:
            length = self._record_length(row)
            end = self.size + _varint_size(length) + length
            if end > max_bytes and self.count:
                break
            if end > len(self.out):
                self.buffer = bytearray(max(end, max_bytes))
                self.out = memoryview(self.buffer)
            self._write_record(row, length)
            row = self.following[row]
        return row

    def _record_length(self, row: int) -> int:
        first, stop = self.header_starts[row], self.header_starts[row + 1]
        length = 1 + _varint_size(self.timestamps[row] - self.base_timestamp)
        length += _varint_size(self.count) + self.keys._size(row) + self.values._size(row)
        for header in range(first, stop):
            length += self.header_names._size(header) + self.header_values._size(header)
        return length + _varint_size(stop - first)

    def _write_record(self, row: int, length: int) -> int:
        first, stop = self.header_starts[row], self.header_starts[row + 1]
        self._write_varint(length)
        self._write_varint(0)  # attributes, unused
        self._write_varint(self.timestamps[row] - self.base_timestamp)
        self._write_varint(self.count)
        self._write_cell(self.keys, row)
        self._write_cell(self.values, row)
        self._write_varint(stop - first)
        for header in range(first, stop):
            self._write_cell(self.header_names, header)
            self._write_cell(self.header_values, header)
        self.max_timestamp = max(self.max_timestamp, self.timestamps[row])
        self.count += 1
        return 0

    def _write_cell(self, cells: Cells, row: int) -> int:
        length = cells._length(row)
        self._write_varint(length)
        if length > 0:
            start = cells.starts[row]
            self.out[self.size : self.size + length] = cells.data[start : start + length]
            self.size += length
        return 0

    def _write_varint(self, value: int) -> int:
        bits = _zigzag(value)
        while bits >= 0x80:
            self.out[self.size] = bits & 0x7F | 0x80
            self.size += 1
            bits >>= 7
        self.out[self.size] = bits
        self.size += 1
        return 0


def _zigzag(value: int) -> int:
    return 2 * value if value >= 0 else -2 * value - 1


def _varint_size(value: int) -> int:
    bits = _zigzag(value)
    size = 1
    while bits >= 0x80:
        bits >>= 7
        size += 1
    return size
