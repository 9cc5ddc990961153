"""A JSON Schema for a table's rows. It is closed, since only then can a field be added later."""

from floodmark.schemas import columns
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import ColumnType, Json, Schema

TYPES = {
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("string", "void", "binary", "date", "timestamp", "timestamp_ntz"), "string"),
    "boolean": "boolean",
    "array": "array",
    "struct": "object",
    "map": "object",
}
DETAILS = {
    "binary": {"contentEncoding": "base64"},
    "date": {"format": "date"},
    "timestamp": {"format": "date-time"},
}


def schema_text(table: ColumnType, name: str, previous: Schema | None) -> str:
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "title": columns.type_name(name)}
    return dump(draft | _schema(table, name) | {"type": "object"})


def _schema(kind: ColumnType, column: str) -> dict[str, Json]:
    if (name := columns.kind_of(kind)) not in TYPES:
        raise columns.unsupported(kind, column, "JSON Schema")
    schema: dict[str, Json] = {"type": [TYPES[name], "null"], **DETAILS.get(name, {})}
    if name == "struct":
        properties = {each: _schema(inner, each) for each, inner in columns.fields_of(kind).items()}
        schema |= {"properties": properties, "additionalProperties": False}
    elif name == "map":
        schema["additionalProperties"] = _schema(kind["valueType"], column)
    elif name == "array":
        schema["items"] = _schema(kind["elementType"], column)
    return schema
