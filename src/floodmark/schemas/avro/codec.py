"""Avro values as JSON, and back. fastavro reads and writes the bytes."""

from decimal import Decimal
from functools import cached_property
from io import BytesIO
from struct import error as StructError

import fastavro

from floodmark.schemas import columns, scalars
from floodmark.schemas.avro.columns import AvroColumns, branches, member_name
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Type, write_type
from floodmark.schemas.json_text import dump, exact_float
from floodmark.schemas.schema import BadValue, ColumnType, Json, SchemaType

INTEGER_BITS = {"int": 31, "long": 63}
JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    **dict.fromkeys(INTEGER_BITS, (int,)),
    **dict.fromkeys(("float", "double"), (int, float, Decimal)),
    **dict.fromkeys(("bytes", "string", "enum", "fixed"), (str,)),
    "array": (list,),
    **dict.fromkeys(("map", "record"), (dict,)),
}
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_FAULTS = (
    ValueError,
    TypeError,
    LookupError,
    EOFError,
    ArithmeticError,
    StructError,
    RecursionError,
    MemoryError,
    AttributeError,
)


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

    def decode(self, payload: bytes) -> Json:
        return self._read(payload, None)

    def row(self, payload: bytes) -> Json:
        value = self._read(payload, ())
        return value if self.is_row else {columns.SOLE_COLUMN: value}

    def encode(self, value: Json) -> bytes:
        out = BytesIO()
        fastavro.schemaless_writer(
            out, self._schemas[0], _from_json(self.writer, value, "the value")
        )
        return out.getvalue()

    @cached_property
    def _schemas(self) -> tuple[Json, Json]:
        writer, reader = (_bare(write_type(each, set())) for each in (self.writer, self.reader))
        return fastavro.parse_schema(writer), fastavro.parse_schema(reader)

    def _read(self, payload: bytes, around: tuple[Type, ...] | None) -> Json:
        stream = BytesIO(payload)
        try:
            stored = fastavro.schemaless_reader(stream, self._schemas[0], return_named_type=True)
            if stream.read(1):
                raise ValueError("bytes follow its end")
            return _to_json(self.writer, self.reader, stored, around)
        except _FAULTS as error:
            raise BadValue(
                f"not valid Avro for its schema ({error or 'it is cut short'})"
            ) from None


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


def _to_json(writer: Type, reader: Type, value: Json, around: tuple[Type, ...] | None) -> Json:
    """With `around`, the records that hold this value, it takes the shape of its columns."""
    if reader.kind == "union":
        # The reader's first branches are the writer's.
        number, value = _branch_of(writer, value) if writer.kind == "union" else (0, value)
        branch = writer.members[number] if writer.kind == "union" else writer
        result = _to_json(branch, reader.members[number], value, around)
        is_struct = around is not None and value is not None and len(branches(reader)) > 1
        return {member_name(reader.members[number]): result} if is_struct else result
    if writer.kind == "record":
        if around is not None and (reader in around or not reader.fields):
            return dump(_to_json(writer, reader, value, None))
        within = None if around is None else (*around, reader)
        written, row = {each.name: each.type for each in writer.fields}, {}
        for field in reader.fields:
            if name := next((each for each in reversed(field.names) if each in written), None):
                row[field.name] = _to_json(written[name], field.type, value[name], within)
            else:
                default = _stored_default(field.type, field.properties["default"])
                row[field.name] = _to_json(field.type, field.type, default, within)
        return row
    if writer.kind == "array":
        return [_to_json(writer.members[0], reader.members[0], each, around) for each in value]
    if writer.kind == "map":
        return {
            key: _to_json(writer.members[0], reader.members[0], value[key], around) for key in value
        }
    if writer.properties and (logical := logical_type(writer)):
        return logical.to_json(value)
    if writer.kind != reader.kind:
        value = value.encode() if isinstance(value, str) else value.decode()
    if isinstance(value, bytes):
        return scalars.bytes_text(value)
    return exact_float(value) if isinstance(value, float) else value


def _branch_of(union: Type, value: Json) -> tuple[int, Json]:
    """fastavro names only the named types. The others are told by their values."""
    if isinstance(value, tuple):
        return [each.name for each in union.members].index(value[0]), value[1]
    kinds = [each.kind for each in union.members]
    candidates = {
        type(None): ("null",),
        bool: ("boolean",),
        int: ("long", "int"),
        float: ("double", "float"),
        bytes: ("bytes",),
        str: ("string",),
        list: ("array",),
        dict: ("map",),
    }[type(value)]
    return kinds.index(next(each for each in candidates if each in kinds)), value


def _stored_default(avro: Type, value: Json) -> Json:
    """Return a default as fastavro would have read it."""
    if avro.kind == "union":
        branch = next(each for each in avro.members if type(value) in JSON_TYPES[each.kind])
        stored = _stored_default(branch, value)
        return (branch.name, stored) if branch.name else stored
    if avro.kind == "record":
        return {
            each.name: _stored_default(
                each.type, value.get(each.name, each.properties.get("default"))
            )
            for each in avro.fields
        }
    if avro.kind == "array":
        return [_stored_default(avro.members[0], each) for each in value]
    if avro.kind == "map":
        return {key: _stored_default(avro.members[0], each) for key, each in value.items()}
    if avro.kind in ("bytes", "fixed"):
        return value.encode("latin-1")
    return float(value) if avro.kind in ("float", "double") else value


def _from_json(avro: Type, value: Json, path: str) -> Json:
    if avro.kind == "union":
        failures = []
        # A union that was read into a table is a struct with one member that is not null.
        members = {member_name(each): each for each in branches(avro)}
        if (
            len(members) > 1
            and isinstance(value, dict)
            and value
            and value.keys() <= members.keys()
        ):
            if given := [name for name in value if value[name] is not None]:
                branch = members[given[0]]
                return branch.name or branch.kind, _from_json(branch, value[given[0]], path)
            value = None
        for branch in avro.members:
            try:
                return branch.name or branch.kind, _from_json(branch, value, path)
            except BadValue as error:
                failures += [error] if branch.kind != "null" else []
        raise failures[0] if failures else BadValue(f"{path} must be null")
    try:
        if logical := logical_type(avro):
            return logical.from_json(value)
        return _plain_from_json(avro, value, path)
    except _FAULTS as error:
        raise BadValue(f"{path} does not fit its type: {error}") from None


def _plain_from_json(avro: Type, value: Json, path: str) -> Json:
    is_float = avro.kind in ("float", "double")
    if type(value) not in JSON_TYPES[avro.kind] and not (is_float and value in NOT_FINITE):
        raise ValueError(f"{dump(value)[:40]} is no {avro.kind}")
    if avro.kind == "record":
        if unknown := value.keys() - {each.name for each in avro.fields}:
            raise BadValue(f"the schema has no field {min(unknown)}")
        return {
            each.name: _stored_default(each.type, each.properties["default"])
            if each.name not in value and "default" in each.properties
            else _from_json(each.type, value.get(each.name), f"field {each.name}")
            for each in avro.fields
        }
    if avro.kind == "array":
        return [_from_json(avro.members[0], each, path) for each in value]
    if avro.kind == "map":
        return {key: _from_json(avro.members[0], each, path) for key, each in value.items()}
    if avro.kind in ("bytes", "fixed"):
        value = scalars.bytes_from(value)
    bits = INTEGER_BITS.get(avro.kind)
    if (
        (bits and not -(2**bits) <= value < 2**bits)
        or (avro.kind == "enum" and value not in avro.symbols)
        or (avro.kind == "fixed" and len(value) != avro.size)
    ):
        raise ValueError(f"{value!r} is no {avro.short_name}")
    return float(value) if is_float else value
