"""Writes a descriptor as a .proto file, so that equal schemas are equal texts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass, GetMessageClassesForFiles
from google.protobuf.text_encoding import CEscape
from google.protobuf.unknown_fields import UnknownFieldSet

MAX_FIELD_NUMBER = 2**29 - 1


class Unprintable(Exception):
    """It uses groups, editions or unknown options, and is kept as it was given."""


def file_text(proto: FileDescriptorProto, pool: Any, *, normalize: bool) -> str:
    if proto.syntax == "editions":
        raise Unprintable
    return "".join(f"{line}\n" for line in _Printer(proto, pool, normalize).file())


def options_of(options: Any, pool: Any) -> Any:
    """Return the options with the extensions that the schema imports."""
    with suppress(KeyError):
        own = GetMessageClass(pool.FindMessageTypeByName(options.DESCRIPTOR.full_name))
        GetMessageClassesForFiles(
            [each.file.name for each in pool.FindAllExtensions(own.DESCRIPTOR)], pool
        )
        return own.FromString(options.SerializeToString())
    return options


def _block(head: str, lines: Iterable[str]) -> list[str]:
    inner = [f"  {line}" if line else "" for line in lines]
    return [f"{head} {{", *inner, "}"] if inner else [f"{head} {{}}"]


def _quoted(text: str | bytes) -> str:
    return f'"{CEscape(text, as_utf8=isinstance(text, str))}"'


def _ranges(word: str, spans: Iterable[tuple[int, int]]) -> Iterator[str]:
    for first, last in spans:
        end = "max" if last >= MAX_FIELD_NUMBER else last
        yield f"{word} {first};" if first == last else f"{word} {first} to {end};"


def _nested_names(message: Any) -> Iterator[str]:
    yield from (each.name for each in (*message.nested_type, *message.enum_type))
    for each in message.nested_type:
        yield from _nested_names(each)


class _Printer:
    def __init__(self, proto: FileDescriptorProto, pool: Any, normalize: bool) -> None:
        self._proto, self._pool, self._normalize = proto, pool, normalize
        self._nested = {name for each in proto.message_type for name in _nested_names(each)}
        self._top = {each.name for kinds in (proto.message_type, proto.enum_type) for each in kinds}

    def file(self) -> Iterator[str]:
        proto = self._proto
        yield f'syntax = "{proto.syntax or "proto2"}";'
        yield from [f"package {proto.package};"] if proto.package else []
        imports = [
            f"import {'public ' * (number in proto.public_dependency)}{_quoted(name)};"
            for number, name in enumerate(proto.dependency)
        ]
        sections = [
            sorted(imports) if self._normalize else imports,
            self._option_lines(proto.options),
            [
                *(line for each in proto.message_type for line in self._message(each)),
                *(line for each in proto.enum_type for line in self._enum(each)),
            ],
            self._extensions(proto.extension),
            [line for each in proto.service for line in self._service(each)],
        ]
        for section in filter(None, sections):
            yield from ("", *section)

    def _message(self, message: Any) -> list[str]:
        entries = {each.name: each for each in message.nested_type if each.options.map_entry}
        fields = sorted(message.field, key=lambda each: each.number * self._normalize)
        lines = [
            *self._option_lines(message.options),
            *_ranges("reserved", ((each.start, each.end - 1) for each in message.reserved_range)),
            *(f"reserved {_quoted(name)};" for name in message.reserved_name),
        ]
        printed = set()
        for field in fields:
            if not field.HasField("oneof_index") or field.proto3_optional:
                lines.append(self._field(field, entries))
            elif (index := field.oneof_index) not in printed:
                printed.add(index)
                members = [
                    each
                    for each in fields
                    if each.HasField("oneof_index") and each.oneof_index == index
                ]
                lines += _block(
                    f"oneof {message.oneof_decl[index].name}",
                    (self._field(each, {}) for each in members),
                )
        lines += _ranges(
            "extensions", ((each.start, each.end - 1) for each in message.extension_range)
        )
        for each in (each for each in message.nested_type if each.name not in entries):
            lines += self._message(each)
        lines += (line for each in message.enum_type for line in self._enum(each))
        return _block(f"message {message.name}", lines + self._extensions(message.extension))

    def _field(self, field: Any, entries: dict[str, Any]) -> str:
        label = Field.Label.Name(field.label).removeprefix("LABEL_").lower() + " "
        is_implicit = self._proto.syntax == "proto3" and label == "optional "
        if (is_implicit or field.HasField("oneof_index")) and not field.proto3_optional:
            label = ""
        kind = self._type(field)
        if _is_map(self._pool, field):
            entry = entries[field.type_name.rpartition(".")[2]]
            label, kind = "", "map<{}, {}>".format(*map(self._type, entry.field))
        options = self._options(field.options)
        first, *others = field.name.split("_")
        if field.json_name not in (
            "",
            first + "".join(each[:1].upper() + each[1:] for each in others),
        ):
            options.insert(0, f"json_name = {_quoted(field.json_name)}")
        if field.HasField("default_value"):
            spelled = {
                Field.TYPE_STRING: _quoted(field.default_value),
                Field.TYPE_BYTES: f'"{field.default_value}"',
            }
            options.insert(0, f"default = {spelled.get(field.type, field.default_value)}")
        return f"{label}{kind} {field.name} = {field.number}{_bracketed(options)};"

    def _enum(self, enum: Any) -> list[str]:
        lines = [
            *self._option_lines(enum.options),
            *_ranges("reserved", ((each.start, each.end) for each in enum.reserved_range)),
            *(f"reserved {_quoted(name)};" for name in enum.reserved_name),
            *(
                f"{each.name} = {each.number}{_bracketed(self._options(each.options))};"
                for each in enum.value
            ),
        ]
        return _block(f"enum {enum.name}", lines)

    def _service(self, service: Any) -> list[str]:
        lines = self._option_lines(service.options)
        for each in service.method:
            takes = "stream " * each.client_streaming + self._name(each.input_type)
            gives = "stream " * each.server_streaming + self._name(each.output_type)
            head = f"rpc {each.name} ({takes}) returns ({gives})"
            options = self._option_lines(each.options)
            lines += _block(head, options) if options else [f"{head};"]
        return _block(f"service {service.name}", lines)

    def _extensions(self, fields: Iterable[Any]) -> list[str]:
        blocks = (
            _block(f"extend {self._name(each.extendee)}", [self._field(each, {})])
            for each in fields
        )
        return [line for each in blocks for line in each]

    def _type(self, field: Any) -> str:
        if field.type == Field.TYPE_GROUP:
            raise Unprintable
        scalar = Field.Type.Name(field.type).removeprefix("TYPE_").lower()
        return self._name(field.type_name) if field.type_name else scalar

    def _name(self, name: str) -> str:
        """Leave out the leading dot, and this file's package, where no other name is in the way."""
        own = f".{self._proto.package}." if self._proto.package else "."
        if name.startswith(own) and name.removeprefix(own).partition(".")[0] not in self._nested:
            return name.removeprefix(own)
        nearer = {*self._nested, *self._top, *self._proto.package.split(".")[1:]}
        return name if name.lstrip(".").partition(".")[0] in nearer else name.lstrip(".")

    def _option_lines(self, options: Any) -> list[str]:
        return [f"option {each};" for each in self._options(options)]

    def _options(self, options: Any) -> list[str]:
        if not options.ByteSize():
            return []
        options, spelled = options_of(options, self._pool), []
        if len(UnknownFieldSet(options)):
            raise Unprintable
        for field, value in options.ListFields():
            name = f"({field.full_name})" if field.is_extension else field.name
            for each in value if field.is_repeated else [value]:
                out = text_format.TextWriter(True)
                text_format.PrintFieldValue(field, each, out, as_utf8=True, as_one_line=True)
                spelled.append(f"{name} = {out.getvalue().strip()}")
        return spelled


def _bracketed(options: list[str]) -> str:
    return f" [{', '.join(options)}]" if options else ""


def _is_map(pool: Any, field: Any) -> bool:
    with suppress(KeyError):
        return bool(pool.FindMessageTypeByName(field.type_name.lstrip(".")).GetOptions().map_entry)
    return False
