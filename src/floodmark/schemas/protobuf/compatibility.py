"""Whether one Protobuf file can read what another wrote. The verdicts are Confluent's."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from floodmark.schemas.schema import Incompatibility

_INTERCHANGEABLE = (
    (
        Field.TYPE_INT32,
        Field.TYPE_INT64,
        Field.TYPE_UINT32,
        Field.TYPE_UINT64,
        Field.TYPE_BOOL,
        Field.TYPE_ENUM,
    ),
    (Field.TYPE_SINT32, Field.TYPE_SINT64),
    (Field.TYPE_FIXED32, Field.TYPE_SFIXED32),
    (Field.TYPE_FIXED64, Field.TYPE_SFIXED64),
    (Field.TYPE_STRING, Field.TYPE_BYTES),
)
_ENCODING = {kind: group[0] for group in _INTERCHANGEABLE for kind in group}


def incompatibilities(reader: Any, writer: Any) -> list[Incompatibility]:
    found = list(_Comparison().messages(reader.message_types_by_name, writer.message_types_by_name))
    if reader.package != writer.package:
        reason = f"package {writer.package!r} has become {reader.package!r}"
        found.insert(0, Incompatibility("PACKAGE_CHANGED", "", reason))
    return found


def reads_every_field(reader: Any, writer: Any, seen: set[str] | None = None) -> bool:
    """Whether a later message has each of the writer's fields, as it was but for its name."""
    seen = set() if seen is None else seen
    if writer.full_name in seen:
        return True
    seen.add(writer.full_name)
    for old in writer.fields:
        new = reader.fields_by_number.get(old.number)
        if new is None or _how_it_is_read(new) != _how_it_is_read(old):
            return False
        if (
            old.enum_type
            and not old.enum_type.values_by_number.keys() <= new.enum_type.values_by_number.keys()
        ):
            return False
        if old.message_type and not reads_every_field(new.message_type, old.message_type, seen):
            return False
    return not any(
        each.is_required and each.number not in writer.fields_by_number for each in reader.fields
    )


def _how_it_is_read(field: Any) -> tuple[object, ...]:
    """The last two decide whether an absent field is null, zero or something else."""
    default = field.default_value if field.has_default_value else None
    return field.type, field.is_repeated, field.is_required, field.has_presence, default


def is_map(field: Any) -> bool:
    return field.message_type is not None and bool(field.message_type.GetOptions().map_entry)


def _oneof(field: Any) -> str | None:
    """An `optional` field of proto3 is alone in a oneof that nobody wrote."""
    oneof = field.containing_oneof
    return None if oneof is None or oneof.name.lstrip("X") == f"_{field.name}" else str(oneof.name)


def _local_name(message: Any) -> str:
    return str(message.full_name).removeprefix(f"{message.file.package}.")


def _has_label(field: Any) -> bool:
    return bool(field.is_repeated or (field.has_presence and not _oneof(field)))


class _Comparison:
    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()

    def messages(self, readers: Any, writers: Any) -> Iterator[Incompatibility]:
        for name, writer in writers.items():
            if name in readers:
                yield from self._message(readers[name], writer)
                yield from self.messages(
                    readers[name].nested_types_by_name, writer.nested_types_by_name
                )
            elif not writer.GetOptions().map_entry:
                yield Incompatibility(
                    "MESSAGE_REMOVED", f"message {writer.name}", "the reader lacks it"
                )

    def _message(self, reader: Any, writer: Any) -> Iterator[Incompatibility]:
        if (reader.full_name, writer.full_name) in self._seen or writer.GetOptions().map_entry:
            return
        self._seen.add((reader.full_name, writer.full_name))
        yield from self._oneofs(reader, writer)
        for number in sorted({*reader.fields_by_number, *writer.fields_by_number}):
            new, old = reader.fields_by_number.get(number), writer.fields_by_number.get(number)
            path = f"field {writer.name}.{(old or new).name}"
            if new is not None and old is not None:
                yield from self._field(new, old, path)
                if _oneof(old) in reader.oneofs_by_name and _oneof(new) != _oneof(old):
                    yield Incompatibility("ONEOF_FIELD_REMOVED", path, "it has left its oneof")
            elif new is not None and new.is_required:
                yield Incompatibility(
                    "REQUIRED_FIELD_ADDED", path, "it is required, and the writer lacks it"
                )
            elif old is not None and old.is_required:
                yield Incompatibility(
                    "REQUIRED_FIELD_REMOVED", path, "it is required, and the reader lacks it"
                )
            elif old is not None and (oneof := _oneof(old)):
                siblings = (each.number for each in old.containing_oneof.fields)
                if oneof in reader.oneofs_by_name or any(
                    each in reader.fields_by_number for each in siblings
                ):
                    yield Incompatibility(
                        "ONEOF_FIELD_REMOVED", path, "the reader's oneof lacks it"
                    )

    def _oneofs(self, reader: Any, writer: Any) -> Iterator[Incompatibility]:
        for oneof in reader.oneofs:
            before = [writer.fields_by_number.get(each.number) for each in oneof.fields]
            origins = {_oneof(each) or each.number for each in before if each is not None}
            if len(origins) > 1:
                several = sum(isinstance(each, int) for each in origins) > 1
                kind = (
                    "MULTIPLE_FIELDS_MOVED_TO_ONEOF" if several else "FIELD_MOVED_TO_EXISTING_ONEOF"
                )
                reason = "the writer may set more than one of its fields"
                yield Incompatibility(kind, f"oneof {reader.name}.{oneof.name}", reason)

    def _field(self, new: Any, old: Any, path: str) -> Iterator[Incompatibility]:
        if is_map(new) != is_map(old) or (new.message_type is None) != (old.message_type is None):
            yield Incompatibility(
                "FIELD_KIND_CHANGED", path, "it has changed between scalar, message and map"
            )
        elif is_map(new):
            for pair in zip(new.message_type.fields, old.message_type.fields, strict=True):
                yield from self._field(*pair, path)
        elif new.message_type is not None:
            if _local_name(new.message_type) != _local_name(old.message_type):
                reason = f"{old.message_type.name} has become {new.message_type.name}"
                yield Incompatibility("FIELD_NAMED_TYPE_CHANGED", path, reason)
            else:
                yield from self._message(new.message_type, old.message_type)
        elif _ENCODING.get(new.type, new.type) != _ENCODING.get(old.type, old.type):
            yield Incompatibility(
                "FIELD_SCALAR_KIND_CHANGED", path, "its types are encoded differently"
            )
        elif (
            _ENCODING.get(new.type) != Field.TYPE_STRING
            and _has_label(new)
            and _has_label(old)
            and (new.is_repeated, new.is_required) != (old.is_repeated, old.is_required)
        ):
            yield Incompatibility(
                "FIELD_NUMERIC_LABEL_CHANGED", path, "a number's label has changed"
            )
