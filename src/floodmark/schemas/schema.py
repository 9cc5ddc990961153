"""What the three kinds of schema have in common."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

from floodmark.errors import FloodmarkError

MAX_SCHEMA_BYTES = 1_000_000
MAX_DEPTH = 100
"""Of brackets in a schema's text, and of references that lead to further ones."""

Json: TypeAlias = Any
"""A value as `json.loads` gives it, with `Decimal` for numbers that must stay exact."""
ColumnType: TypeAlias = Any
"""A type as Spark writes it in JSON: a name such as "long", or an object for a nested one."""

ColumnPath: TypeAlias = tuple[str | None, ...]
"""Field names from the top down. None stands for the items of an array or a map."""


class SchemaType(enum.StrEnum):
    AVRO = "AVRO"
    PROTOBUF = "PROTOBUF"
    JSON = "JSON"

    @property
    def format_name(self) -> str:
        return "json-schema" if self is self.JSON else self.lower()


class ValueFormatName(enum.StrEnum):
    JSON = "json"
    AVRO = "avro"
    PROTOBUF = "protobuf"
    JSON_SCHEMA = "json-schema"

    @property
    def schema_type(self) -> SchemaType | None:
        """None for plain JSON, which has no schema."""
        return None if self is self.JSON else SchemaType(self.removesuffix("-schema").upper())


class InvalidSchema(FloodmarkError):
    pass


class BadValue(FloodmarkError):
    """A value does not fit its schema."""


@dataclass(slots=True, unsafe_hash=True)
class Source:
    """A schema's text, with the schemas that it refers to by their names."""

    type: SchemaType = field(compare=False)
    text: str = field(compare=False)
    references: tuple[tuple[str, "Source"], ...] = field(default=(), compare=False, repr=False)
    digest: bytes = field(init=False, repr=False)
    """Compared in place of the rest, in which a schema recurs once for each path to it."""

    def __post_init__(self) -> None:
        named = [(name, each.digest) for name, each in self.references]
        self.digest = sha256(ascii((self.type, self.text, named)).encode()).digest()


class Incompatibility(NamedTuple):
    kind: str
    """Confluent's name for it."""
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path or 'the schema'}: {self.reason}"


class Schema(Protocol):
    def canonical(self, *, normalize: bool = False) -> str:
        """Return the text without what has no meaning; with `normalize`, in a fixed order too."""

    def check_new(self) -> None:
        """Refuse what is put up with only in schemas that are registered already."""

    def incompatibilities(self, writer: Self) -> list[Incompatibility]:
        """Return why a reader with this schema could not read all that the writer may write."""

    def codec(self, indexes: tuple[int, ...] = (), newest: "Schema | None" = None) -> "Codec":
        """`indexes` choose a Protobuf message. A `newest` version lends its names and defaults."""

    def with_names(self, source: Source, earlier: Iterable[Self], kept: ColumnType) -> Source:
        """Return this version's source, in which a renamed field has its name among `kept`.

        `earlier` has the subject's other versions, the newest first.
        """


class Codec(Protocol):
    """Reads and writes one kind of value, without its frame."""

    type: SchemaType

    @property
    def is_row(self) -> bool:
        """Its values have fields. Otherwise `row` and `columns` put each value into a sole one."""

    @property
    def spark_can_decode(self) -> bool:
        """Spark's own function for this format would give the same rows as `row`."""

    def decode(self, payload: bytes) -> Json: ...

    def encode(self, value: Json) -> bytes: ...

    def row(self, payload: bytes) -> Json:
        """As `decode`, but an object that has the shape of `columns`."""

    def columns(self) -> ColumnType: ...

    def defaults(self) -> dict[ColumnPath, Json]:
        """Return what each column holds for a value that was written before it was added."""
