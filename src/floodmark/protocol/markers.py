"""The control batch that ends a transaction in a partition."""

import struct
from typing import NamedTuple

from floodmark.protocol.batch import CONTROL, TRANSACTIONAL, Header, build_batch, read_records

_KEY = struct.Struct(">hh")
_VALUE = struct.Struct(">hi")


class Marker(NamedTuple):
    producer_id: int
    producer_epoch: int
    committed: bool
    coordinator_epoch: int


def build_marker(marker: Marker, timestamp: int) -> memoryview:
    return build_batch(
        [_VALUE.pack(0, marker.coordinator_epoch)],
        timestamp,
        keys=[_KEY.pack(0, marker.committed)],
        attributes=TRANSACTIONAL | CONTROL,
        producer_id=marker.producer_id,
        producer_epoch=marker.producer_epoch,
    )


def read_marker(header: Header, batch: memoryview) -> Marker:
    [record] = read_records(header, batch)
    committed = _KEY.unpack(record.key or b"")[1]
    coordinator_epoch = _VALUE.unpack(record.value or b"")[1]
    return Marker(header.producer_id, header.producer_epoch, bool(committed), coordinator_epoch)
