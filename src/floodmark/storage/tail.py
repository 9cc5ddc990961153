"""Reads the bytes of a segment that no checkpoint covers, and tells a torn write from rot.

A crash tears only what was never synced, and that is cut off. A batch that rotted may be committed,
and so may all after it, so it stays in place until another replica can replace it (B3, D4).
"""

import logging

from floodmark.protocol.batch import (
    HEADER_BYTES,
    LENGTH_END,
    Header,
    checksum,
    is_intact,
    new_header,
    read_header,
)
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import yield_to_loop
from floodmark.storage.log import Log
from floodmark.storage.segment import Segment

logger = logging.getLogger(__name__)

SLICE_BYTES = 256 * 1024
SECTOR_BYTES = 512
MAX_SEARCHED_BYTES = 8 * 1024 * 1024


async def read_tail(log: Log, segment: Segment, committed: int | None) -> None:
    """Accept batches for as long as they are whole and in order, and cut off the rest.

    `committed` is the last high watermark that was stored. With None, rot is cut off too.
    """
    file_size = segment.file.size()
    while file_size - segment.size >= HEADER_BYTES:
        first, headers = read_header(segment.file.read(segment.size, HEADER_BYTES)), []
        if first.base_offset == log.end_offset and first.size <= file_size - segment.size:
            data = segment.file.read(segment.size, max(first.size, SLICE_BYTES))
            headers = valid_batches(data, log.end_offset, log.epochs.last_epoch)
        if not headers and committed is not None:
            headers = _stand_in(log, segment, first, committed) or _lower_epoch(log, segment)
        if not headers:
            break
        log.note(headers, log.world.clock.wall_milliseconds())
        await yield_to_loop()
    if segment.size < file_size:
        Mark.B3_TORN_TAIL_DROPPED.reach()
        logger.warning(
            "%s: dropping %d bytes that are not whole batches, from offset %d at byte %d",
            *(segment.path, file_size - segment.size, log.end_offset, segment.size),
        )
        segment.file.truncate(segment.size)
        log.cut_in_recovery = True
        # Later writes must not be able to join up with what lay behind the damage.
        await log.world.disk.sync([segment.path])


def valid_batches(data: bytes | memoryview, end_offset: int, last_epoch: int) -> list[Header]:
    """Return the leading batches that pass their CRC and continue a log.

    The CRC covers neither offset nor epoch, so those are held to the order of the log.
    """
    headers, rest = [], memoryview(data)
    while len(rest) >= HEADER_BYTES:
        header = read_header(rest)
        size = header.size
        if header.base_offset != end_offset or header.leader_epoch < last_epoch:
            break
        if not HEADER_BYTES <= size <= len(rest) or not is_intact(header, rest[:size]):
            break
        headers.append(header)
        end_offset, last_epoch, rest = header.end_offset, header.leader_epoch, rest[size:]
    return headers


def _stand_in(log: Log, segment: Segment, bad: Header, committed: int) -> list[Header]:
    """Return a header that takes up a rotten batch's bytes and offsets, and claims nothing else."""
    position, offset, epoch = segment.size, log.end_offset, log.epochs.last_epoch
    size = _size_by_checksum(segment, bad, offset) or bad.size
    if not HEADER_BYTES <= size <= segment.file.size() - position:
        return []
    if offset >= committed and bytes(SECTOR_BYTES) in segment.file.read(position, size):
        # A power cut leaves whole sectors of zeros.
        return []
    if (following := _sound_batch_at(segment, position + size)) is not None:
        end_offset, latest_epoch = following.base_offset, following.leader_epoch
    elif offset < committed and position + size == segment.file.size():
        end_offset, latest_epoch = offset + bad.count, bad.leader_epoch
    else:
        return []
    if latest_epoch < epoch or end_offset - offset not in (bad.count, bad.last_offset_delta + 1):
        return []
    header = new_header(end_offset - offset, -1, -1, 0)
    header.base_offset, header.length = offset, size - LENGTH_END
    header.leader_epoch = min(max(bad.leader_epoch, epoch), latest_epoch)
    return [header] if end_offset > offset else []


def _size_by_checksum(segment: Segment, bad: Header, offset: int) -> int | None:
    """If the length is what has rotted, the CRC still fits the bytes up to the next offset."""
    data = segment.file.read(segment.size, MAX_SEARCHED_BYTES)
    next_offset = (offset + bad.last_offset_delta + 1).to_bytes(8, signed=True)
    end = data.find(next_offset, HEADER_BYTES)
    end = len(data) if end < 0 else end
    return end if checksum(memoryview(data)[:end]) == bad.checksum else None


def _lower_epoch(log: Log, segment: Segment) -> list[Header]:
    """No CRC covers an epoch. One that has rotted upwards shows only when the next is lower."""
    header, entries = _sound_batch_at(segment, segment.size), log.epochs.entries
    if header is None or header.base_offset != log.end_offset or not entries:
        return []
    start = entries[-1][1]
    # The previous batch alone must have begun that epoch.
    is_one_batch = segment.size > 0 and segment.locate(log.end_offset - 1)[1] == start
    if not is_one_batch or header.leader_epoch < log.epochs.epoch_at(start - 1):
        return []
    log.epochs.truncate(start)
    log.epochs.note(header.leader_epoch, start)
    return [header]


def _sound_batch_at(segment: Segment, position: int) -> Header | None:
    header = read_header(segment.file.read(position, HEADER_BYTES).ljust(HEADER_BYTES, b"\0"))
    if not HEADER_BYTES <= header.size <= segment.file.size() - position:
        return None
    return (
        header if is_intact(header, memoryview(segment.file.read(position, header.size))) else None
    )
