"""Reads batches that must be known to be good, at the cost of looking at every byte."""

from floodmark.protocol.batch import is_intact, split_batches
from floodmark.runtime.world import FileRange
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log


def read_verified(log: Log, offset: int, found: FileRange) -> bytes:
    """Return the sound batches with which a read from `offset` begins. Raise if there are none."""
    data, size, expected = found.read(), 0, offset
    for header, batch in split_batches(data):
        # The CRC covers neither the offset nor the epoch.
        in_place = header.base_offset == expected or (
            not size and header.base_offset < offset < header.end_offset
        )
        in_epoch = header.leader_epoch == log.epochs.epoch_at(header.base_offset)
        if not (in_place and in_epoch and is_intact(header, batch)):
            break
        size, expected = size + header.size, header.end_offset
    if not size:
        raise CorruptLog(log.segments[log.segment_number(offset)].path, found.position, offset)
    return data[:size]
