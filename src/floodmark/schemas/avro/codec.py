"""Avro values as JSON, and back."""

from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from struct import error as StructError

import fastavro

from floodmark.schemas import columns
from floodmark.schemas.avro.binary import read_value
from floodmark.schemas.avro.columns import AvroColumns
from floodmark.schemas.avro.from_json import from_json
from floodmark.schemas.avro.to_json import as_json, as_row, column_defaults
from floodmark.schemas.avro.types import Type, write_type
from floodmark.schemas.schema import BadValue, ColumnPath, ColumnType, Json, SchemaType

_FAULTS = (ValueError, TypeError, EOFError, ArithmeticError, StructError, RecursionError)


class AvroCodec:
    type = SchemaType.AVRO

    def __init__(self, writer: Type, reader: Type) -> None:
        self.writer, self.reader = writer, reader

    @cached_property
    def table(self) -> AvroColumns:
        return AvroColumns(self.reader)

    @property
    def is_row(self) -> bool:
        return bool(self.reader.fields)

    @property
    def spark_can_decode(self) -> bool:
        return self.table.spark_can_decode

    def columns(self) -> ColumnType:
        return (
            self.table.type
            if self.is_row
            else columns.struct({columns.SOLE_COLUMN: self.table.type})
        )

    def defaults(self) -> dict[ColumnPath, Json]:
        return dict(column_defaults(self.writer))

    def decode(self, payload: bytes) -> Json:
        return self._read(payload, as_json)

    def row(self, payload: bytes) -> Json:
        value = self._read(payload, as_row)
        return value if self.is_row else {columns.SOLE_COLUMN: value}

    def encode(self, value: Json) -> bytes:
        out = BytesIO()
        try:
            fastavro.schemaless_writer(
                out, self._parsed, from_json(self.writer, value, "the value")
            )
        except _FAULTS as error:
            raise BadValue(f"the value does not fit its type: {error}") from None
        return out.getvalue()

    @cached_property
    def _parsed(self) -> Json:
        return fastavro.parse_schema(_bare(write_type(self.writer, set())))

    def _read(self, payload: bytes, convert: Callable[[Type, Type, Json], Json]) -> Json:
        try:
            return convert(self.writer, self.reader, read_value(self.writer, payload))
        except _FAULTS as error:
            reason = "it is cut short" if isinstance(error, EOFError | TypeError) else error
            raise BadValue(f"not valid Avro for its schema ({reason})") from None


def _bare(document: Json) -> Json:
    """Keep what decides the bytes. Logical types and defaults are dealt with here."""
    if isinstance(document, list):
        return [_bare(each) for each in document]
    if not isinstance(document, dict):
        return document
    nested = {
        name: _bare(document[name])
        for name in ("type", "fields", "items", "values")
        if name in document
    }
    return nested | {
        name: document[name]
        for name in ("name", "namespace", "symbols", "size")
        if name in document
    }
