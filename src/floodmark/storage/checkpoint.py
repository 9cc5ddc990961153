"""A segment's checkpoint: all that recovery would learn by reading its flushed bytes.

It is written only after those bytes are synced. Losing one costs time, never data.
"""

from fastcrc import crc32
from msgspec import Raw, Struct, msgpack

from floodmark.runtime.world import Disk
from floodmark.storage.epochs import EpochTable
from floodmark.storage.files import read_file, write_file
from floodmark.storage.producers import ProducerState, ProducerStates

CHECKSUM_BYTES = 4
FEW_PRODUCERS = 50
LOG_BYTES_PER_PRODUCER = 500
"""About ten times what a producer takes in a checkpoint."""


class SegmentSummary(Struct):
    size: int
    end_offset: int
    first_timestamp: int
    max_timestamp: int
    offset_of_max_timestamp: int
    offset_entries: int
    time_entries: int
    abort_entries: int
    index_checksums: list[list[int]] | None = None
    """Without them, the indexes are taken as they are found."""


class Checkpoint(Struct):
    segment: SegmentSummary
    epochs: list[tuple[int, int]]
    producers: Raw
    """Decoded only for the checkpoint that recovery continues from."""
    partial: bool = False
    """It has only the producers with an open transaction. The rest are replayed from the log."""

    def producer_table(self) -> ProducerStates:
        return ProducerStates(msgpack.decode(self.producers, type=dict[int, ProducerState]))


def is_worth_storing(producers: ProducerStates, appended_bytes: int) -> bool:
    """Many producers in each checkpoint of short segments would outweigh the log itself."""
    count = len(producers.producers)
    return count <= FEW_PRODUCERS or appended_bytes >= count * LOG_BYTES_PER_PRODUCER


def make_checkpoint(
    segment: SegmentSummary, epochs: EpochTable, producers: ProducerStates, *, whole: bool
) -> Checkpoint:
    stored = producers.producers if whole else producers.with_open_transactions()
    return Checkpoint(segment, list(epochs.entries), Raw(msgpack.encode(stored)), not whole)


def write_checkpoint(disk: Disk, path: str, checkpoint: Checkpoint) -> None:
    body = msgpack.encode(checkpoint)
    write_file(disk, path, crc32.iscsi(body).to_bytes(CHECKSUM_BYTES) + body)


def read_checkpoint(disk: Disk, path: str) -> Checkpoint | None:
    """Return None for a checkpoint that is missing or torn."""
    content = read_file(disk, path) or b""
    body = content[CHECKSUM_BYTES:]
    if not body or crc32.iscsi(body) != int.from_bytes(content[:CHECKSUM_BYTES]):
        return None
    return msgpack.decode(body, type=Checkpoint)
