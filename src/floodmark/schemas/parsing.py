"""Parses a schema of any kind. Each kind's libraries are loaded when it is first met."""

from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import cast

from floodmark.schemas.schema import (
    MAX_DEPTH,
    MAX_SCHEMA_BYTES,
    ColumnType,
    InvalidSchema,
    Schema,
    SchemaType,
    Source,
)

_PACKAGES = {
    SchemaType.AVRO: "avro",
    SchemaType.PROTOBUF: "protobuf",
    SchemaType.JSON: "json_schema",
}


@lru_cache(maxsize=512)
def parse(source: Source) -> Schema:
    if len(source.text) > MAX_SCHEMA_BYTES:
        raise InvalidSchema(f"the schema is longer than {MAX_SCHEMA_BYTES:,} bytes")
    references = {}
    for name, other in source.references:
        if other.type is not source.type:
            raise InvalidSchema(f"reference {name} is {other.type}, and not {source.type}")
        references[name] = parse(other)
    try:
        return cast(Schema, _module(source.type, "schema").parse(source.text, references))
    except RecursionError:
        raise InvalidSchema(f"the schema is nested more than {MAX_DEPTH} deep") from None


def schema_for(kind: SchemaType, columns: ColumnType, name: str, previous: Schema | None) -> Source:
    """Return a schema for a table's rows, which keeps the names and numbers of a previous one."""
    return Source(kind, _module(kind, "from_columns").schema_text(columns, name, previous))


def _module(kind: SchemaType, name: str) -> ModuleType:
    return import_module(f"floodmark.schemas.{_PACKAGES[kind]}.{name}")
