"""Protobuf messages as JSON, and back. Fields keep their names, and large numbers stay numbers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import Error
from google.protobuf.message_factory import GetMessageClass

from floodmark.schemas import columns, scalars
from floodmark.schemas.json_text import dump, exact_float
from floodmark.schemas.protobuf.columns import ProtobufColumns
from floodmark.schemas.protobuf.compatibility import is_map
from floodmark.schemas.protobuf.well_known import WRAPPERS, well_known
from floodmark.schemas.schema import BadValue, ColumnPath, ColumnType, Json, SchemaType

_FAULTS = (
    Error,
    json_format.Error,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)
_FLOATS = (Field.TYPE_FLOAT, Field.TYPE_DOUBLE)


class ProtobufCodec:
    type = SchemaType.PROTOBUF

    def __init__(self, descriptor: Any, files: Sequence[FileDescriptorProto]) -> None:
        self.descriptor, self._files = descriptor, files
        self._class = GetMessageClass(descriptor)

    @cached_property
    def table(self) -> ProtobufColumns:
        return ProtobufColumns(self.descriptor)

    @property
    def is_row(self) -> bool:
        return bool(self.descriptor.fields)

    @property
    def spark_can_decode(self) -> bool:
        return self.table.spark_can_decode

    def descriptor_set(self) -> bytes:
        return bytes(FileDescriptorSet(file=self._files).SerializeToString())

    def columns(self) -> ColumnType:
        return self.table.type if self.is_row else columns.struct({columns.SOLE_COLUMN: "string"})

    def defaults(self) -> dict[ColumnPath, Json]:
        return dict(_defaults(self.descriptor, (), ())) if self.is_row else {}

    def decode(self, payload: bytes) -> Json:
        return self._read(payload, None)

    def row(self, payload: bytes) -> Json:
        value = self._read(payload, ())
        return value if self.is_row else {columns.SOLE_COLUMN: value}

    def encode(self, value: Json) -> bytes:
        _fill_message(message := self._class(), value)
        if missing := message.FindInitializationErrors():
            raise BadValue(f"field {missing[0]} is required")
        return bytes(message.SerializeToString())

    def _read(self, payload: bytes, around: tuple[Any, ...] | None) -> Json:
        try:
            if missing := (message := self._class.FromString(payload)).FindInitializationErrors():
                raise ValueError(f"field {missing[0]} is required")
            return _message_json(message, around)
        except _FAULTS as error:
            raise BadValue(f"not valid Protobuf for its schema ({error})") from None


def _defaults(
    descriptor: Any, path: ColumnPath, around: tuple[Any, ...]
) -> Iterator[tuple[ColumnPath, Json]]:
    empty, within = _message_json(GetMessageClass(descriptor)(), around), (*around, descriptor)
    for field in descriptor.fields:
        yield (*path, field.name), empty[field.name]
        inner = (
            field.message_type.fields_by_name["value"] if is_map(field) else field
        ).message_type
        if inner is not None and inner.fields and inner not in within:
            yield from _defaults(inner, (*path, field.name, *[None] * field.is_repeated), within)


def _message_json(message: Any, around: tuple[Any, ...] | None) -> Json:
    """With `around`, the messages that hold this one, it takes the shape of its columns."""
    descriptor = message.DESCRIPTOR
    if around is not None and (descriptor in around or not descriptor.fields):
        return dump(_message_json(message, None))
    within = None if around is None else (*around, descriptor)
    row: dict[str, Json] = {}
    for field in descriptor.fields:
        value = getattr(message, field.name)
        if is_map(field):
            inner = field.message_type.fields_by_name["value"]
            row[field.name] = {
                key if isinstance(key, str) else dump(key): _single_json(inner, value[key], within)
                for key in value
            }
        elif field.is_repeated:
            row[field.name] = [_single_json(field, each, within) for each in value]
        elif (
            field.has_presence and not field.has_default_value and not message.HasField(field.name)
        ):
            row[field.name] = None
        else:
            row[field.name] = _single_json(field, value, within)
    return row


def _single_json(field: Any, value: Any, around: tuple[Any, ...] | None) -> Json:
    if (message := field.message_type) is not None:
        if message.file.name == WRAPPERS:
            return _single_json(message.fields[0], value.value, around)
        if known := well_known(field):
            result = known.to_json(value)
            return dump(result) if known.is_json_text and around is not None else result
        return _message_json(value, around)
    if field.enum_type is not None:
        # As Spark names a number that the schema lacks.
        named = field.enum_type.values_by_number.get(value)
        return named.name if named else f"UNKNOWN_ENUM_VALUE_{field.enum_type.name}_{value}"
    if isinstance(value, bytes):
        return scalars.bytes_text(value)
    return exact_float(value) if isinstance(value, float) else value


def _fill_message(message: Any, row: Json) -> None:
    if not isinstance(row, dict):
        raise BadValue(f"{dump(row)[:40]} is no {message.DESCRIPTOR.name}")
    message.SetInParent()
    for name, value in row.items():
        if (field := message.DESCRIPTOR.fields_by_name.get(name)) is None:
            raise BadValue(f"the schema has no field {name}")
        if value is None:
            continue
        if field.containing_oneof and message.WhichOneof(field.containing_oneof.name):
            raise BadValue(f"field {name} is not the only one of {field.containing_oneof.name}")
        try:
            _fill_field(message, field, value)
        except _FAULTS as error:
            raise BadValue(f"field {name} does not fit its type: {error}") from None


def _fill_field(message: Any, field: Any, value: Json) -> None:
    held = getattr(message, field.name)
    if is_map(field):
        key_field, inner = field.message_type.fields
        for text, each in value.items():
            key = _key(key_field, text)
            if inner.message_type is None:
                held[key] = _scalar(inner, each)
            else:
                _fill_single(inner, held[key], each)
    elif field.is_repeated:
        if not isinstance(value, list):
            raise TypeError("it is no array")
        for each in value:
            if field.message_type is None:
                held.append(_scalar(field, each))
            else:
                _fill_single(field, held.add(), each)
    elif field.message_type is None:
        setattr(message, field.name, _scalar(field, value))
    else:
        _fill_single(field, held, value)


def _key(field: Any, text: str) -> str | int:
    if field.type == Field.TYPE_BOOL:
        if text not in ("false", "true"):
            raise ValueError(f"the key {text!r} is neither true nor false")
        return text == "true"
    return text if field.type == Field.TYPE_STRING else int(text)


def _fill_single(field: Any, message: Any, value: Json) -> None:
    if field.message_type.file.name == WRAPPERS:
        message.value = _scalar(field.message_type.fields[0], value)
    elif known := well_known(field):
        known.fill(message, value)
    else:
        _fill_message(message, value)


def _scalar(field: Any, value: Json) -> Any:
    if value is None:
        raise ValueError("Protobuf has no null in an array or a map")
    if isinstance(value, bool) != (field.type == Field.TYPE_BOOL):
        raise TypeError(f"{dump(value)[:40]} is of another type")
    if field.enum_type is not None and isinstance(value, str):
        return field.enum_type.values_by_name[value].number
    if field.type == Field.TYPE_BYTES:
        return scalars.bytes_from(value)
    if field.type in _FLOATS:
        return scalars.float_from(value, single=field.type == Field.TYPE_FLOAT)
    return value
