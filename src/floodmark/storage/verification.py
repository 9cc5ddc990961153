"""Checks stored batches, at the cost of looking at every byte (D1).

A batch's CRC covers neither its offset nor its epoch. Those are held to the batch before it, and to
the log's table of epochs.
"""

from struct import Struct
from typing import NamedTuple

from fastcrc import crc32

from floodmark.protocol.batch import CHECKSUM_START, HEADER_BYTES, LENGTH_END, MAGIC
from floodmark.runtime.world import FileRange
from floodmark.storage.epochs import EpochTable
from floodmark.storage.errors import CorruptLog
from floodmark.storage.files import read_or_nothing
from floodmark.storage.segment import Segment
from floodmark.storage.segments import Segments

HEADER_START = Struct(">qiibI2xi")
"""Base offset, length, leader epoch, magic, CRC and last offset delta."""
MIN_BATCH_COST = 1024
"""To check a batch takes about as long as to check this many bytes."""


class Verified(NamedTuple):
    data: memoryview
    end_offset: int
    cost: int
    """The work that it took, in bytes."""


def read_verified(log: Segments, offset: int, found: FileRange) -> bytes:
    """Return the sound batches with which a read from `offset` begins. Raise if there are none."""
    return bytes(verify(log, offset, found, found.length * MIN_BATCH_COST).data)


def verify(log: Segments, offset: int, found: FileRange, budget: int) -> Verified:
    """As `read_verified`, but stop at the batch with which the work exceeds a budget."""
    segment = log.segments[log.segment_number(offset)]
    base_offset = segment.locate(offset)[1]
    length = min(found.length, budget)
    return verify_at(segment, log.epochs, found.position, base_offset, length, budget)


def verify_at(
    segment: Segment, epochs: EpochTable, position: int, offset: int, length: int, budget: int
) -> Verified:
    """Check the batches within `length` bytes of a boundary, and the first one in any case."""
    data = read_or_nothing(
        segment.file, position, min(max(length, HEADER_BYTES), segment.size - position)
    )
    if len(data) >= HEADER_BYTES:
        first_size = HEADER_START.unpack_from(data)[1] + LENGTH_END
        if len(data) < first_size <= segment.size - position:
            data = read_or_nothing(segment.file, position, first_size)
    verified = _sound_batches(memoryview(data), offset, epochs, budget)
    if not verified.data:
        raise CorruptLog(segment.path, position, offset)
    return verified


def _sound_batches(data: memoryview, offset: int, epochs: EpochTable, budget: int) -> Verified:
    size = cost = 0
    epoch, next_epoch_offset = epochs.span_at(offset)
    while len(data) - size >= HEADER_BYTES and cost <= budget:
        base_offset, length, stamped, magic, checksum, delta = HEADER_START.unpack_from(data, size)
        end = size + length + LENGTH_END
        if offset >= next_epoch_offset:
            epoch, next_epoch_offset = epochs.span_at(offset)
        if (
            (base_offset, stamped, magic) != (offset, epoch, MAGIC)
            or not size + HEADER_BYTES <= end <= len(data)
            or crc32.iscsi(data[size + CHECKSUM_START : end]) != checksum
        ):
            break
        size, offset, cost = end, offset + delta + 1, cost + length + MIN_BATCH_COST
    return Verified(data[:size], offset, cost)
