"""Kafka's record batch, format 2: the same bytes on the wire and on disk."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastcrc import crc32
from msgspec import Struct

from floodmark.protocol.compression import Codec, Decompressor, compress
from floodmark.protocol.varint import read_signed, write_signed
from floodmark.runtime.world import Bytes

HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = HEADER.size
LENGTH_END = 12
"""The length field counts the bytes after this position."""
CHECKSUM_START = 21
"""The CRC covers the bytes from here, so a leader can stamp offset and epoch without redoing it."""
MAGIC = 2

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DROPPED_DELETION = 0x4000
"""Floodmark's own: compaction has dropped a tombstone or a marker here. Clients ignore it."""

_STAMP = struct.Struct(">qii")


class Header(Struct, gc=False):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    checksum: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    count: int

    @property
    def size(self) -> int:
        return self.length + LENGTH_END

    @property
    def end_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def is_thinned(self) -> bool:
        """Compaction has taken records from it. No client can write such a batch."""
        return self.count <= self.last_offset_delta

    @property
    def dropped_a_deletion(self) -> bool:
        return bool(self.attributes & DROPPED_DELETION) and self.is_thinned

    @property
    def is_filler(self) -> bool:
        return not self.count and self.producer_id < 0


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def read_header(buffer: Bytes, position: int = 0) -> Header:
    return Header(*HEADER.unpack_from(buffer, position))


def checksum(batch: memoryview) -> int:
    return crc32.iscsi(batch[CHECKSUM_START:])


def is_intact(header: Header, batch: memoryview) -> bool:
    return header.magic == MAGIC and checksum(batch) == header.checksum


def stamp(header: Header, batch: memoryview, base_offset: int, leader_epoch: int) -> None:
    header.base_offset = base_offset
    header.leader_epoch = leader_epoch
    _STAMP.pack_into(batch, 0, base_offset, header.length, leader_epoch)


def seal(header: Header, batch: memoryview) -> None:
    """Write a changed header back into its batch, under a new CRC."""
    HEADER.pack_into(batch, 0, *(getattr(header, name) for name in Header.__struct_fields__))
    header.checksum = checksum(batch)
    batch[CHECKSUM_START - 4 : CHECKSUM_START] = header.checksum.to_bytes(4)


def split_batches(data: Bytes) -> Iterator[tuple[Header, memoryview]]:
    """Yield each whole batch, stopping at one that is cut short or has an impossible length."""
    view = memoryview(data)
    position = 0
    while len(view) - position >= HEADER_BYTES:
        header = read_header(view, position)
        end = position + header.length + LENGTH_END
        if not position + HEADER_BYTES <= end <= len(view):
            return
        yield header, view[position:end]
        position = end


def record_bytes(header: Header, batch: memoryview, decompressor: Decompressor) -> memoryview:
    codec = header.attributes & CODEC_MASK
    return decompressor.decompress(codec, batch[HEADER_BYTES:]) if codec else batch[HEADER_BYTES:]


def read_records(header: Header, batch: memoryview) -> Iterator[Record]:
    """Parse a valid batch. For metadata, coordinators and tools: the data path never does this."""
    for record, _ in locate_records(header, record_bytes(header, batch, Decompressor())):
        yield record


def locate_records(header: Header, data: memoryview) -> Iterator[tuple[Record, memoryview]]:
    """Yield each of a batch's uncompressed records, with the bytes that it takes up."""
    position = 0
    for _ in range(header.count):
        first = position
        length, start = read_signed(data, position)
        timestamp_delta, position = read_signed(data, start + 1)
        offset_delta, position = read_signed(data, position)
        key_and_value: list[bytes | None] = []
        for _ in range(2):
            size, position = read_signed(data, position)
            key_and_value.append(bytes(data[position : position + size]) if size >= 0 else None)
            position += max(size, 0)
        timestamp = header.base_timestamp + timestamp_delta
        if header.attributes & LOG_APPEND_TIME:
            timestamp = header.max_timestamp
        position = start + length
        yield (
            Record(header.base_offset + offset_delta, timestamp, *key_and_value),
            data[first:position],
        )


def with_records(
    header: Header, records: Bytes, codec: int, level: int | None = None
) -> memoryview:
    """Return a batch of these uncompressed records, and fit the header to it."""
    batch = memoryview(bytearray(HEADER_BYTES) + compress(codec, records, level))
    header.length = len(batch) - LENGTH_END
    header.attributes = header.attributes & ~CODEC_MASK | codec
    seal(header, batch)
    return batch


def new_header(count: int, base_timestamp: int, max_timestamp: int, attributes: int) -> Header:
    """Return the header of a batch that has no place and no producer yet."""
    return Header(
        base_offset=0,
        length=0,
        leader_epoch=-1,
        magic=MAGIC,
        checksum=0,
        attributes=attributes,
        last_offset_delta=count - 1,
        base_timestamp=base_timestamp,
        max_timestamp=max_timestamp,
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        count=count,
    )


def build_batch(
    values: Sequence[bytes | None],
    timestamp: int,
    *,
    keys: Sequence[bytes | None] | None = None,
    headers: Sequence[Sequence[tuple[bytes, bytes]]] | None = None,
    attributes: int = 0,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
) -> memoryview:
    """Return an uncompressed batch, ready to be stamped."""
    out = bytearray()
    for index, value in enumerate(values):
        record = bytearray(2)
        write_signed(record, index)
        for field in (None if keys is None else keys[index], value):
            write_signed(record, -1 if field is None else len(field))
            record += field or b""
        write_signed(record, len(own := headers[index] if headers else ()))
        for part in (each for pair in own for each in pair):
            write_signed(record, len(part))
            record += part
        write_signed(out, len(record))
        out += record
    header = new_header(len(values), timestamp, timestamp, attributes)
    header.producer_id, header.producer_epoch = producer_id, producer_epoch
    header.base_sequence = base_sequence
    return with_records(header, out, Codec.NONE)


def build_filler(
    base_offset: int, end_offset: int, leader_epoch: int, attributes: int = 0
) -> tuple[Header, memoryview]:
    """Return an empty batch that stands for offsets whose records were compacted away.

    So a log never has a gap, and one that does is damaged.
    """
    header = read_header(build_batch([], -1, attributes=attributes))
    header.base_offset, header.leader_epoch = base_offset, leader_epoch
    header.last_offset_delta = end_offset - base_offset - 1
    return header, with_records(header, b"", Codec.NONE)
