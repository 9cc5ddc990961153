"""F11: where a log starts, and what its deleted segments leave behind.

Unlike a checkpoint, this cannot be rebuilt from the segments, so it is replaced atomically.
"""

import logging
from collections.abc import Iterator
from zlib import crc32

from msgspec import DecodeError, Struct, json

from floodmark.runtime.world import Disk
from floodmark.storage.files import read_file
from floodmark.storage.producers import ProducerState, ProducerStates

logger = logging.getLogger(__name__)

LOG_START_FILE = "log-start.json"
BEFORE_CHECKSUM = b'},"crc":'


class LogStart(Struct):
    start_offset: int = 0
    base_offset: int = 0
    """Where the first segment begins. The tables describe the batches below this."""
    epochs: list[tuple[int, int]] = []
    producers: dict[int, ProducerState] = {}


def read_log_start(disk: Disk, directory: str) -> LogStart:
    """Without a sound one, the log starts at its first segment, and nothing is deleted."""
    return _decode(read_file(disk, f"{directory}/{LOG_START_FILE}") or b"{}") or LogStart()


def drop_if_damaged(disk: Disk, directory: str) -> bool:
    path = f"{directory}/{LOG_START_FILE}"
    if (content := read_file(disk, path)) is None or _decode(content):
        return False
    logger.error("%s is damaged: the log starts at its first segment instead", path)
    disk.remove(path)
    return True


def encode_log_start(start: LogStart, producers: ProducerStates) -> Iterator[bytes]:
    """Yield it in pieces, with what the producers wrote below the first segment, and a CRC."""
    yield (piece := json.encode(start).removesuffix(b"}}"))
    checksum, separator = crc32(piece), b""
    for producer_ids in producers.id_slices():
        members = json.encode(producers.below(start.base_offset, producer_ids))[1:-1]
        yield (piece := separator + members if members else b"")
        checksum, separator = crc32(piece, checksum), b"," if members else separator
    yield b"%b%d}" % (BEFORE_CHECKSUM, checksum)


def _decode(content: bytes) -> LogStart | None:
    """0.1.0 wrote no CRC."""
    covered, has_checksum, checksum = content.rpartition(BEFORE_CHECKSUM)
    if has_checksum and checksum != b"%d}" % crc32(covered):
        return None
    try:
        return json.decode(content, type=LogStart)
    except (DecodeError, UnicodeDecodeError):
        return None
