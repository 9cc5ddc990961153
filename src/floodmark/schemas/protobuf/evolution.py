"""The file by which an older message joins the rows of a newer version that has dropped a field."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto


def with_later_names(
    writer: FileDescriptorProto, newest: FileDescriptorProto
) -> FileDescriptorProto:
    """A field is known by its number. One that is new, and cannot be absent, gets its zero."""
    renamed = FileDescriptorProto.FromString(writer.SerializeToString())
    if writer.package == newest.package:
        _rename(
            renamed.message_type, newest.message_type, writer.syntax == newest.syntax == "proto3"
        )
    return renamed


def _rename(messages: Any, later_messages: Any, has_zeros: bool) -> None:
    by_name = {each.name: each for each in later_messages}
    for message in (each for each in messages if each.name in by_name):
        later = {each.number: each for each in by_name[message.name].field}
        names = [later.get(each.number, each).name for each in message.field]
        if len(set(names)) == len(names):
            for field, name in zip(message.field, names, strict=True):
                field.name, field.json_name = name, later.get(field.number, field).json_name
        numbers = {each.number for each in message.field}
        taken = {each.name for each in message.field}
        for number, field in later.items() if has_zeros else ():
            is_plain = not (field.type_name or field.HasField("oneof_index"))
            if is_plain and number not in numbers and field.name not in taken:
                message.field.append(
                    Field(name=field.name, number=number, type=field.type, label=field.label)
                )
        _rename(message.nested_type, by_name[message.name].nested_type, has_zeros)
