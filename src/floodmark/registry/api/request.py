"""A request's parts, checked as they are asked for, and the shapes that several replies share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, cast

from msgspec import DecodeError, Struct, ValidationError, json, to_builtins

from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import MAX_NUMBER, Content, Number, Object, Reference, SchemaVersion
from floodmark.registry.state import CONTEXT_PREFIX, LATEST, State
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import MAX_SCHEMA_BYTES, InvalidSchema, SchemaType

if TYPE_CHECKING:
    from floodmark.schemas.protobuf.schema import ProtobufSchema

DEFAULT_CONTEXT = ":.:"
MAX_SUBJECT_LENGTH = 1000
MAX_REFERENCES = 1000

Body = TypeVar("Body")
Item = TypeVar("Item")


class Text(str):
    """A reply that is sent as it is, and not as JSON."""


class SchemaBody(Struct, rename="camel"):
    schema: str | None = None
    schema_type: str | None = None
    references: list[Reference] | None = None
    metadata: Object | None = None
    rule_set: Object | None = None
    id: Number | None = None
    version: Number | None = None

    def content(self) -> Content:
        if not self.schema:
            raise InvalidSchema("Empty schema")
        if len(self.schema.encode()) > MAX_SCHEMA_BYTES:
            raise RegistryError(
                Code.SCHEMA_TOO_LARGE, f"The schema is longer than {MAX_SCHEMA_BYTES:,} bytes."
            )
        if (kind := self.schema_type or SchemaType.AVRO) not in SchemaType.__members__:
            raise InvalidSchema(f"Invalid schema type {kind}")
        if len(references := tuple(self.references or ())) > MAX_REFERENCES:
            raise InvalidSchema(f"it has more than {MAX_REFERENCES:,} references")
        return Content(
            schema=self.schema,
            schema_type=SchemaType(kind),
            references=references,
            metadata=self.metadata,
            rule_set=self.rule_set,
        )


@dataclass(frozen=True, slots=True)
class Request:
    state: State
    path: Mapping[str, str]
    query: Mapping[str, str]
    data: bytes

    @property
    def named_subject(self) -> str | None:
        """None where a setting is the whole registry's."""
        if (name := self.path.get("subject")) is None:
            return None
        name = name.removeprefix(DEFAULT_CONTEXT)
        if name.startswith(CONTEXT_PREFIX):
            raise RegistryError(Code.INVALID_SUBJECT, "Only the default context is supported.")
        if not 0 < len(name) <= MAX_SUBJECT_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            raise RegistryError(
                Code.INVALID_SUBJECT, f"The specified subject {name[:80]!r} is not valid."
            )
        return name

    @property
    def subject(self) -> str:
        """The one that the path names, or that it is an alias for."""
        name = self.named_subject or ""
        return str(self.state.configs.get(name, {}).get("alias") or name)

    @property
    def version(self) -> int:
        if (text := self.path["version"].strip()).lower() in ("latest", str(LATEST)):
            return LATEST
        if not re.fullmatch(r"[0-9]{1,10}", text) or not 0 < int(text) <= MAX_NUMBER:
            raise RegistryError(
                Code.INVALID_VERSION,
                f"The specified version '{text}' is not a valid version id. Allowed values are "
                'between [1, 2^31-1] and the string "latest"',
            )
        return int(text)

    @property
    def normalize(self) -> bool:
        return self.flag("normalize") or bool(self.state.config_of(self.subject).get("normalize"))

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def body(self, kind: type[Body]) -> Body:
        try:
            return json.decode(self.data, type=kind)
        except (DecodeError, UnicodeError, RecursionError) as error:
            code = (
                Code.UNPROCESSABLE
                if isinstance(error, ValidationError) or not self.data
                else Code.BAD_REQUEST
            )
            raise RegistryError(code, f"The request's body is not as expected: {error}") from None

    def page(self, items: Sequence[Item]) -> Sequence[Item]:
        offset, limit = (self._number(name) for name in ("offset", "limit"))
        return items[max(offset, 0) :][: limit if limit > 0 else None]

    def is_listed(self, is_deleted: bool) -> bool:
        return is_deleted if self.flag("deletedOnly") else self.flag("deleted") or not is_deleted

    def text_of(self, content: Content) -> str:
        """Clients without a Protobuf parser ask for the compiled form."""
        if self.query.get("format") == "serialized" and content.schema_type is SchemaType.PROTOBUF:
            return cast("ProtobufSchema", parse(self.state.source(content))).serialized()
        return content.schema

    def schema_reply(self, found: SchemaVersion) -> Object:
        named = {"guid": str(found.stored_guid or found.guid), "schemaType": found.schema_type}
        return dict(to_builtins(found.content)) | named | {"schema": self.text_of(found)}

    def version_reply(self, found: SchemaVersion) -> Object:
        place = {"subject": found.subject, "version": found.version, "id": found.id}
        return place | self.schema_reply(found) | {"deleted": found.deleted}

    def _number(self, name: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,10}", text := self.query.get(name, "0")):
            raise RegistryError(Code.BAD_REQUEST, f"{name} must be a whole number.")
        return int(text)
