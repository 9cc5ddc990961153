"""Kafka's record batch, format 2: the same bytes on the wire and on disk."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastcrc import crc32
from msgspec import Struct

from floodmark.protocol.compression import Decompressor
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
    """Parse a valid batch. For metadata and tools: the data path never does this."""
    data = record_bytes(header, batch, Decompressor())
    position = 0
    for _ in range(header.count):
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
        yield Record(header.base_offset + offset_delta, timestamp, *key_and_value)
        position = start + length


def build_batch(
    values: Sequence[bytes],
    timestamp: int,
    *,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
) -> memoryview:
    """Return an uncompressed batch of records without keys, ready to be stamped."""
    out = bytearray(HEADER_BYTES)
    for index, value in enumerate(values):
        record = bytearray(1)
        for number in (0, index, -1, len(value)):
            write_signed(record, number)
        record += value
        record.append(0)
        write_signed(out, len(record))
        out += record
    header = Header(
        base_offset=0,
        length=len(out) - LENGTH_END,
        leader_epoch=-1,
        magic=MAGIC,
        checksum=0,
        attributes=0,
        last_offset_delta=len(values) - 1,
        base_timestamp=timestamp,
        max_timestamp=timestamp,
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        count=len(values),
    )
    batch = memoryview(out)
    seal(header, batch)
    return batch
