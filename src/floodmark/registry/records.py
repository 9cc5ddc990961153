"""The records of `_schemas`, as Confluent's registry writes them: a JSON key and a JSON value.

Compaction goes by a key's bytes, so its members keep Confluent's order.
"""

from hashlib import md5
from typing import Annotated, Any, TypeAlias
from uuid import UUID

from msgspec import Meta, Struct, field, json

from floodmark.schemas.schema import SchemaType

TOPIC = "_schemas"
MAX_NUMBER = 2**31 - 1

Entry: TypeAlias = tuple[bytes, bytes | None]
"""A record's key, and its value or a tombstone."""
Object: TypeAlias = dict[str, Any]
Number: TypeAlias = Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Reference(Struct, frozen=True, order=True):
    name: str
    subject: str
    version: Number


class Content(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """All that an id stands for. Metadata and rules are for clients, which act on them."""

    schema: str
    schema_type: SchemaType = SchemaType.AVRO
    references: tuple[Reference, ...] = ()
    metadata: Object | None = None
    rule_set: Object | None = None

    @property
    def guid(self) -> UUID:
        """As Confluent computes it, for a schema without metadata or rules."""
        digest = md5(self.schema.encode(), usedforsecurity=False)
        for each in self.references:
            digest.update(
                f"{each.name}{each.subject}".encode() + each.version.to_bytes(4, signed=True)
            )
        if self.metadata or self.rule_set:
            digest.update(json.encode([self.metadata, self.rule_set], order="sorted"))
        return UUID(bytes=digest.digest())

    @property
    def formatted(self) -> str:
        """For people to read."""
        return self.schema if self.schema_type is SchemaType.PROTOBUF else json.format(self.schema)

    @property
    def content(self) -> "Content":
        return Content(**{name: getattr(self, name) for name in Content.__struct_fields__})


class SchemaVersion(Content, frozen=True, kw_only=True):
    subject: str
    version: int
    id: int
    deleted: bool
    stored_guid: UUID | None = field(default=None, name="guid")
    """Clients may have put it into records, so one that was taken over still counts."""

    @property
    def key(self) -> bytes:
        return json.encode(
            {"keytype": "SCHEMA", "subject": self.subject, "version": self.version, "magic": 1}
        )

    def entry(self) -> Entry:
        return self.key, json.encode(self)

    def tombstone(self) -> Entry:
        return self.key, None


class Key(Struct):
    keytype: str
    subject: str | None = None
    version: int = 0


def subject_entry(keytype: str, subject: str | None, value: Object | None) -> Entry:
    """Without a subject, a CONFIG or a MODE is the whole registry's."""
    key = json.encode({"keytype": keytype, "subject": subject, "magic": 0})
    return key, None if value is None else json.encode(value)


def highest_id_entry(highest: int) -> Entry:
    """Outlives the schemas that are deleted for good. Confluent's registry skips such a record."""
    return subject_entry("NOOP", "floodmark.highest.id", {"id": highest})
