"""Confluent's frame: which schema a key or a value was written with.

It is a zero byte and an id of four bytes, or a one and a GUID. For Protobuf, the path to the
message follows. It stands before the payload, or else in one of the record's headers.
"""

from collections.abc import Iterable
from typing import TypeAlias
from uuid import UUID

from floodmark.protocol.varint import read_signed, write_signed
from floodmark.schemas.schema import BadValue

ID_BYTES, GUID_BYTES = 5, 17
HEADERS = {"key": "__key_schema_id", "value": "__value_schema_id"}
MAX_INDEXES = 63

SchemaId: TypeAlias = int | UUID


def with_frame(
    data: bytes, part: str, headers: Iterable[tuple[bytes | None, bytes | None]]
) -> bytes:
    """Return a key or a value with its frame before it, also if that came in a header."""
    return (dict(headers).get(HEADERS[part].encode()) or b"") + data


def split_frame(data: bytes) -> tuple[SchemaId, bytes] | None:
    if data[:1] == b"\0" and len(data) >= ID_BYTES:
        return int.from_bytes(data[1:ID_BYTES]), data[ID_BYTES:]
    if data[:1] == b"\1" and len(data) >= GUID_BYTES:
        return UUID(bytes=data[1:GUID_BYTES]), data[GUID_BYTES:]
    return None


def split_indexes(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """A single zero is short for the file's first message."""
    view, indexes = memoryview(data), []
    try:
        count, position = read_signed(view, 0)
        if not 0 <= count <= MAX_INDEXES:
            raise ValueError
        for _ in range(count):
            index, position = read_signed(view, position)
            indexes.append(index)
    except (ValueError, IndexError):
        raise BadValue("the frame does not say which Protobuf message follows") from None
    return tuple(indexes) or (0,), data[position:]


def frame(schema_id: int, indexes: tuple[int, ...] = ()) -> bytes:
    out = bytearray(id_bytes(schema_id))
    numbers = (0,) if indexes == (0,) else (len(indexes), *indexes)
    for number in numbers if indexes else ():
        write_signed(out, number)
    return bytes(out)


def id_bytes(schema_id: SchemaId) -> bytes:
    return schema_id.to_bytes(ID_BYTES) if isinstance(schema_id, int) else b"\1" + schema_id.bytes
