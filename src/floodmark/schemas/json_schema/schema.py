"""A JSON Schema, which is also the codec of its values."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Self

import jsonschema_rs

from floodmark.schemas import columns
from floodmark.schemas.json_schema.compatibility import incompatibilities
from floodmark.schemas.json_schema.document import Document, Node
from floodmark.schemas.json_text import dump, load_schema, load_value
from floodmark.schemas.schema import (
    BadValue,
    ColumnPath,
    ColumnType,
    Incompatibility,
    InvalidSchema,
    Json,
    Schema,
    SchemaType,
    Source,
)

SCALARS = {"integer": "long", "number": "double", "boolean": "boolean", "string": "string"}
FORMATS = {"date-time": "timestamp", "date": "date"}


class JsonSchema:
    type = SchemaType.JSON
    spark_can_decode = False

    def __init__(self, text: str, references: Mapping[str, "JsonSchema"]) -> None:
        root = load_schema(text, Decimal)
        if not isinstance(root, dict | bool):
            raise InvalidSchema("a JSON Schema is an object, true or false")
        self.document: Document = Document(
            root, {name: each.document for name, each in references.items()}
        )
        # As in Confluent's registry, a schema that names no draft is of draft 7.
        make: Any = (
            jsonschema_rs.validator_for
            if isinstance(root, dict) and "$schema" in root
            else jsonschema_rs.Draft7Validator
        )
        try:
            self._validator = make(root, retriever=self._retrieve, validate_formats=False)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InvalidSchema(str(error).partition("\n")[0]) from None
        self.node = Node(root, self.document).resolved()

    def canonical(self, *, normalize: bool = False) -> str:
        return dump(self.document.root, sort_keys=normalize)

    def check_new(self) -> None:
        """The validator has refused all that is invalid."""

    def incompatibilities(self, writer: Self) -> list[Incompatibility]:
        try:
            return incompatibilities(self.node, writer.node)
        except (TypeError, AttributeError, ValueError, ArithmeticError):
            # The validator looks only at the keywords of the schema's own draft.
            raise InvalidSchema("a keyword has a value of the wrong kind") from None

    def codec(self, indexes: tuple[int, ...] = (), newest: Schema | None = None) -> Self:
        return self

    def with_names(self, source: Source, earlier: Iterable[Self], kept: ColumnType) -> Source:
        """It has no way to say that a property was renamed."""
        return source

    def defaults(self) -> dict[ColumnPath, Json]:
        """Its defaults are advice, which no reader applies."""
        return {}

    def decode(self, payload: bytes) -> Json:
        return load_value(payload)

    def encode(self, value: Json) -> bytes:
        for error in self._validator.iter_errors(value):
            path = ".".join(map(str, error.instance_path))
            raise BadValue(f"field {path}: {error.message}" if path else error.message)
        return dump(value).encode()

    def row(self, payload: bytes) -> Json:
        value = load_value(payload)
        return value if self.is_row else {columns.SOLE_COLUMN: value}

    @property
    def is_row(self) -> bool:
        """A schema that names no type counts too, and its values will show."""
        return _kinds(self.node) in ([], ["object"])

    def columns(self) -> ColumnType:
        kind = _column(self.node, (), columns.ColumnCount())
        if not self.is_row:
            return columns.struct({columns.SOLE_COLUMN: kind})
        return kind if columns.kind_of(kind) == "struct" else columns.struct({})

    def _retrieve(self, address: str) -> Json:
        """Stands in for the library's own, which would go to the network."""
        relative = address.removeprefix("json-schema:///")
        if (found := self.document.referenced(relative)) is None:
            raise LookupError(f"{relative} is not among the schema's references")
        return found.root


def _kinds(node: Node) -> list[str]:
    given = node.schema.get("type", []) if isinstance(node.schema, dict) else []
    return [each for each in ([given] if isinstance(given, str) else given) if each != "null"]


def _column(node: Node, around: tuple[int, ...], count: columns.ColumnCount) -> ColumnType:
    """VOID is for what the schema leaves open, and the values must show."""
    count.add()
    schema, kinds, within = node.schema, _kinds(node), (*around, id(node.schema))
    if not isinstance(schema, dict) or id(schema) in around:
        return "void"
    choices = [node.within(each) for each in schema.get("oneOf") or schema.get("anyOf") or ()]
    if (
        len(others := [each for each in choices if each.schema != {"type": "null"}]) == 1
        and not kinds
    ):
        return _column(others[0], within, count)
    if kinds in ([], ["object"]) and (properties := schema.get("properties")):
        return columns.struct(
            {name: _column(node.within(each), within, count) for name, each in properties.items()}
        )
    if kinds == ["object"] and isinstance(schema.get("additionalProperties"), dict):
        return columns.mapping(_column(node.within(schema["additionalProperties"]), within, count))
    if kinds == ["array"]:
        return columns.array(_column(node.within(schema.get("items", True)), within, count))
    if kinds == ["string"]:
        is_bytes = schema.get("contentEncoding") == "base64"
        return "binary" if is_bytes else FORMATS.get(str(schema.get("format")), "string")
    # Numbers with places become decimals where their values need that.
    return SCALARS.get(kinds[0], "void") if len(kinds) == 1 and kinds != ["number"] else "void"


parse = JsonSchema
