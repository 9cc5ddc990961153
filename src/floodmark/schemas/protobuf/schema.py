"""A Protobuf schema: one file's text, or its descriptor in base64, as some clients send it."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from floodmark.schemas.protobuf.codec import ProtobufCodec
from floodmark.schemas.protobuf.compatibility import incompatibilities, reads_every_field
from floodmark.schemas.protobuf.compiling import FILE_NAME, built_in_files, compile_file
from floodmark.schemas.protobuf.evolution import with_later_names
from floodmark.schemas.protobuf.printing import Unprintable, file_text
from floodmark.schemas.protobuf.renames import with_kept_names
from floodmark.schemas.schema import (
    BadValue,
    ColumnType,
    Incompatibility,
    InvalidSchema,
    Schema,
    Source,
)


class ProtobufSchema:
    proto: FileDescriptorProto
    files: list[FileDescriptorProto]

    def __init__(self, text: str, references: Mapping[str, "ProtobufSchema"]) -> None:
        self._text, importable = text, dict(built_in_files())
        for name, other in references.items():
            importable |= {each.name: each for each in other.files[:-1]}
            importable[name] = _renamed(other.proto, name)
        self.proto = _renamed(
            _serialized(text) or compile_file(text, importable.values()), FILE_NAME
        )
        self.files = list(_with_imports(self.proto, importable, {}).values())
        """Each after those that it imports, and so this one last."""
        try:
            self.pool = _pool(self.files)
            self.file = self.pool.FindFileByName(FILE_NAME)
        except (TypeError, KeyError) as error:
            raise InvalidSchema(str(error)) from None

    def canonical(self, *, normalize: bool = False) -> str:
        try:
            return file_text(self.proto, self.pool, normalize=normalize)
        except Unprintable:
            return self._text

    def serialized(self) -> str:
        return b64encode(self.proto.SerializeToString()).decode()

    def check_new(self) -> None:
        """protoc has refused all that is invalid."""

    def incompatibilities(self, writer: Self) -> list[Incompatibility]:
        return incompatibilities(self.file, writer.file)

    def codec(self, indexes: tuple[int, ...] = (), newest: Schema | None = None) -> ProtobufCodec:
        message = self.message_at(indexes or (0,))
        if isinstance(newest, ProtobufSchema):
            with suppress(KeyError):
                later = newest.pool.FindMessageTypeByName(message.full_name)
                if reads_every_field(later, message):
                    return ProtobufCodec(later, newest.files)
                with suppress(TypeError):
                    files = [*self.files[:-1], with_later_names(self.proto, newest.proto)]
                    return ProtobufCodec(
                        _pool(files).FindMessageTypeByName(message.full_name), files
                    )
        return ProtobufCodec(message, self.files)

    def with_names(self, source: Source, earlier: Iterable[Self], kept: ColumnType) -> Source:
        renamed = with_kept_names(self.proto, self.file, (each.pool for each in earlier), kept)
        text = b64encode(renamed.SerializeToString()).decode()
        return source if renamed == self.proto else Source(source.type, text, source.references)

    def message_at(self, indexes: tuple[int, ...]) -> Any:
        name, listed = self.proto.package, self.proto.message_type
        for index in indexes:
            if not 0 <= index < len(listed):
                raise BadValue(f"its Protobuf schema has no message at {list(indexes)}")
            name, listed = f"{name}.{listed[index].name}", listed[index].nested_type
        return self.pool.FindMessageTypeByName(name.lstrip("."))


def _pool(files: list[FileDescriptorProto]) -> Any:
    pool = DescriptorPool()
    for each in files:
        pool.Add(each)
    return pool


def _serialized(text: str) -> FileDescriptorProto | None:
    if not text.strip():
        raise InvalidSchema("the schema is empty")
    with suppress(ValueError, DecodeError):
        if re.fullmatch(r"[A-Za-z0-9+/]+=*", text):
            return FileDescriptorProto.FromString(b64decode(text))
    return None


def _renamed(proto: FileDescriptorProto, name: str) -> FileDescriptorProto:
    copy = FileDescriptorProto.FromString(proto.SerializeToString())
    copy.name = name
    return copy


def _with_imports(
    proto: FileDescriptorProto,
    importable: Mapping[str, FileDescriptorProto],
    found: dict[str, FileDescriptorProto],
) -> dict[str, FileDescriptorProto]:
    for name in proto.dependency:
        if name not in importable:
            raise InvalidSchema(f"it imports {name}, which is not among its references")
        if name not in found:
            _with_imports(importable[name], importable, found)
    found[proto.name] = proto
    return found


parse = ProtobufSchema
