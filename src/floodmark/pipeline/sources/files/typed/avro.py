"""Avro container files."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import fastavro
import msgspec
import pyarrow

from floodmark.pipeline.sources.files.streams import Stream
from floodmark.pipeline.sources.files.typed.arrow_types import parquet_interval

_ROWS_IN_A_BATCH = 5000
_TYPES = {
    "null": pyarrow.null(),
    "boolean": pyarrow.bool_(),
    "int": pyarrow.int32(),
    "long": pyarrow.int64(),
    "float": pyarrow.float32(),
    "double": pyarrow.float64(),
    "bytes": pyarrow.binary(),
    "fixed": pyarrow.binary(),
    "string": pyarrow.string(),
    "enum": pyarrow.string(),
}
_LOGICAL_TYPES = {
    "date": pyarrow.date32(),
    "time-millis": pyarrow.time64("us"),
    "time-micros": pyarrow.time64("us"),
    "timestamp-millis": pyarrow.timestamp("us", "UTC"),
    "timestamp-micros": pyarrow.timestamp("us", "UTC"),
    "timestamp-nanos": pyarrow.timestamp("ns", "UTC"),
    "local-timestamp-millis": pyarrow.timestamp("us"),
    "local-timestamp-micros": pyarrow.timestamp("us"),
    "local-timestamp-nanos": pyarrow.timestamp("ns"),
}
_MAX_ARROW_DIGITS = 76


class _Column(NamedTuple):
    type: Any
    convert: Callable[[Any], object] = lambda value: value
    """Makes of what fastavro gives what pyarrow takes."""

    def value(self, value: object) -> object:
        return None if value is None else self.convert(value)


def read(stream: Stream) -> Any:
    reader = fastavro.reader(stream)
    named: dict[str, Any] = {}
    row = _column(fastavro.parse_schema(reader.writer_schema, named), named, ())
    if not pyarrow.types.is_struct(row.type):
        raise ValueError("its values are not records")
    schema = pyarrow.schema(row.type)

    def batches() -> Iterator[Any]:
        while rows := list(itertools.islice(reader, _ROWS_IN_A_BATCH)):
            yield pyarrow.RecordBatch.from_pylist([row.value(each) or {} for each in rows], schema)

    return pyarrow.RecordBatchReader.from_batches(schema, batches())


def _column(schema: Any, named: Mapping[str, Any], within: tuple[str, ...]) -> _Column:
    """`named` has the types that a schema may refer to, and `within` the records around this."""
    if isinstance(schema, list):
        return _union([_column(each, named, within) for each in schema if each != "null"])
    if isinstance(schema, str):
        return (
            _Column(_TYPES[schema]) if schema in _TYPES else _column(named[schema], named, within)
        )
    if (logical := _logical(schema)) is not None:
        return logical
    if schema["type"] == "array":
        item = _column(schema["items"], named, within)
        return _Column(pyarrow.list_(item.type), lambda items: list(map(item.value, items)))
    if schema["type"] == "map":
        item = _column(schema["values"], named, within)
        return _Column(
            pyarrow.map_(pyarrow.string(), item.type),
            lambda items: [(key, item.value(value)) for key, value in items.items()],
        )
    if schema["type"] != "record":
        return _column(schema["type"], named, within)
    if schema["name"] in within:
        # No table has a type for a record that holds itself.
        return _Column(pyarrow.string(), _as_text)
    inside = (*within, schema["name"])
    fields = {each["name"]: _column(each["type"], named, inside) for each in schema["fields"]}
    return _Column(
        pyarrow.struct({name: each.type for name, each in fields.items()}),
        lambda record: {name: each.value(record[name]) for name, each in fields.items()},
    )


def _logical(schema: Mapping[str, Any]) -> _Column | None:
    match schema.get("logicalType"):
        case "decimal" if schema["precision"] <= _MAX_ARROW_DIGITS:
            return _Column(pyarrow.decimal256(schema["precision"], schema.get("scale", 0)))
        case "uuid" if schema["type"] == "fixed":
            return _Column(pyarrow.string(), lambda value: str(uuid.UUID(bytes=value)))
        case "decimal" | "uuid":
            return _Column(pyarrow.string(), str)
        case "duration":
            return _Column(pyarrow.string(), parquet_interval)
        case name:
            return _Column(_LOGICAL_TYPES[name]) if name in _LOGICAL_TYPES else None


def _union(branches: list[_Column]) -> _Column:
    if len(branches) < 2:
        return branches[0] if branches else _Column(pyarrow.null())
    types = {branch.type for branch in branches}
    if types == {_TYPES["int"], _TYPES["long"]}:
        return _Column(_TYPES["long"])
    if types == {_TYPES["float"], _TYPES["double"]}:
        return _Column(_TYPES["double"])
    return _Column(pyarrow.string(), _as_text)


def _as_text(value: object) -> str:
    plain = msgspec.to_builtins(value)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()
