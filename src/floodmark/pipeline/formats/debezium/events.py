"""Takes the row out of each change event, in the executors' Python."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from hashlib import md5
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from floodmark.pipeline.formats.debezium.columns import Column, from_avro, from_connect
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.registry.codecs import Codecs
from floodmark.schemas.avro.codec import AvroCodec
from floodmark.schemas.framing import split_frame
from floodmark.schemas.json_text import dump, load_value
from floodmark.schemas.scalars import bytes_text
from floodmark.schemas.schema import BadValue, InvalidSchema, Json

UNWRAPPED = "STRUCT<text: STRING, types: STRING, deletes: BOOLEAN, problem: STRING>"
_UNAVAILABLE = b"__debezium_unavailable_value"
_PLACEHOLDERS = (
    _UNAVAILABLE.decode(),
    bytes_text(_UNAVAILABLE),
    dump(list(_UNAVAILABLE)),
    str(UUID(bytes=md5(_UNAVAILABLE, usedforsecurity=False).digest(), version=3)),
)
"""What stands for a value that Postgres left out: in text, bytes, numbers and UUIDs."""
_NO_EVENT = "it is no change event of Debezium's"
_FAULTS = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)


class _Unwrapped(NamedTuple):
    text: str | None = None
    types: str | None = None
    """Of the row's columns, if the event has a schema."""
    deletes: bool = False
    problem: str | None = None


class _WithSchema(msgspec.Struct):
    """Most of an event is its schema, which need not be parsed each time."""

    schema: msgspec.Raw = msgspec.Raw()
    payload: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True, slots=True)
class Unwrapper:
    registry: Registry

    def __call__(self, arrays: Iterable[Any]) -> Iterator[Any]:
        import pyarrow

        text = pyarrow.string()
        kind = pyarrow.struct(
            zip(_Unwrapped._fields, (text, text, pyarrow.bool_(), text), strict=True)
        )
        with self.registry.client() as client:
            codecs = Codecs(client)
            for array in arrays:
                yield pyarrow.array([_unwrap(codecs, each) for each in array.to_pylist()], kind)


def _unwrap(codecs: Codecs, data: bytes | None) -> _Unwrapped:
    try:
        event, declared = (None, None) if data is None else _open(codecs, data)
        if event is None:
            return _Unwrapped(deletes=True)
        if not isinstance(event, dict) or event.get("op") not in ("c", "r", "u", "d", "t"):
            raise BadValue(_NO_EVENT)
        if event["op"] == "t":
            raise BadValue("the source's table was truncated, and no event says which rows went")
        row, types = declared or (Column("void"), None)
        if event["op"] == "d":
            return _Unwrapped(types=types, deletes=True)
        if not isinstance(event["after"], dict):
            raise BadValue("its field `after` holds no row")
        text = dump(row.convert(event["after"]))
        if any(each in text for each in _PLACEHOLDERS):
            raise BadValue("it lacks a long value that did not change: set REPLICA IDENTITY FULL")
        return _Unwrapped(text, types)
    except (BadValue, InvalidSchema) as error:
        return _Unwrapped(problem=str(error))
    except (msgspec.DecodeError, *_FAULTS) as error:
        return _Unwrapped(problem=f"{_NO_EVENT}, or does not fit its schema ({error})")


def _open(codecs: Codecs, data: bytes) -> tuple[Json, tuple[Column, str] | None]:
    if split_frame(data):
        codec, payload = codecs.open(data)
        if not isinstance(codec, AvroCodec):
            raise BadValue("a change event must be JSON or Avro")
        return codec.decode(payload), _row_in_avro(codec)
    wrapped = msgspec.json.decode(data, type=_WithSchema | None)
    if wrapped is None or not wrapped.payload:
        return load_value(data), None
    return load_value(bytes(wrapped.payload)), _row_in_connect(bytes(wrapped.schema))


@lru_cache(maxsize=64)
def _row_in_avro(codec: AvroCodec) -> tuple[Column, str] | None:
    found = (from_avro(each.type) for each in codec.writer.fields if each.name == "after")
    return next(((each, dump(each.type)) for each in found), None)


@lru_cache(maxsize=64)
def _row_in_connect(schema: bytes) -> tuple[Column, str] | None:
    fields = (load_value(schema or b"null") or {}).get("fields", ())
    found = (from_connect(each) for each in fields if each["field"] == "after")
    return next(((each, dump(each.type)) for each in found), None)
