"""Gives a renamed field the name under which a job knows its number."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from floodmark.schemas import columns
from floodmark.schemas.protobuf.compatibility import is_map
from floodmark.schemas.schema import ColumnType


def with_kept_names(
    proto: FileDescriptorProto, file: Any, earlier_pools: Iterable[Any], kept: ColumnType
) -> FileDescriptorProto:
    """`file` describes `proto`. The earlier versions are compiled only if a name is missing."""
    copy, seen = FileDescriptorProto.FromString(proto.SerializeToString()), set[str]()
    roots = sorted(
        file.message_types_by_name.values(),
        key=lambda each: -len(each.fields_by_name.keys() & columns.fields_within(kept).keys()),
    )
    lacking = [each for root in roots[:1] for each in _lacking(root, kept, seen)]
    own = dict(_messages(copy.message_type, copy.package))
    for pool in earlier_pools if lacking else ():
        for name, missing, present in (each for each in lacking if each[0] in own):
            with suppress(KeyError):
                before = pool.FindMessageTypeByName(name).fields_by_number
                for field in (each for each in own[name].field if each.name not in present):
                    if (old := before.get(field.number)) and old.name in missing:
                        field.name, field.json_name = old.name, old.json_name
                        missing.remove(old.name)
    return copy


def _lacking(
    message: Any, kept: ColumnType, seen: set[str]
) -> Iterator[tuple[str, set[str], set[str]]]:
    """Yield each message that lacks some of the job's names, with those, and with all of them."""
    fields = columns.fields_within(kept)
    if message is None or message.full_name in seen or not fields:
        return
    seen.add(message.full_name)
    if missing := fields.keys() - message.fields_by_name.keys():
        yield message.full_name, missing, set(fields)
    for each in message.fields:
        inner = each.message_type.fields_by_name["value"] if is_map(each) else each
        yield from _lacking(inner.message_type, fields.get(each.name), seen)


def _messages(listed: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for each in listed:
        yield (name := f"{prefix}.{each.name}".lstrip(".")), each
        yield from _messages(each.nested_type, name)
