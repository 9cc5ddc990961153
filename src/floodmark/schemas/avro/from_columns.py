"""An Avro schema for a table's rows. Every field may be null, and so can be added or left out."""

from floodmark.schemas import columns
from floodmark.schemas.avro.schema import AvroSchema
from floodmark.schemas.avro.types import Type
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import ColumnType, Json, Schema

SCALARS: dict[str, Json] = {
    **{name: name for name in ("boolean", "long", "float", "double", "string")},
    **dict.fromkeys(("byte", "short", "integer"), "int"),
    "void": "string",
    "binary": "bytes",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
    "timestamp_ntz": {"type": "long", "logicalType": "local-timestamp-micros"},
}


def schema_text(table: ColumnType, name: str, previous: Schema | None) -> str:
    old = previous.root if isinstance(previous, AvroSchema) else None
    return dump(_type(table, name, columns.type_name(name), old, set()))


def _type(kind: ColumnType, column: str, name: str, old: Type | None, taken: set[str]) -> Json:
    def nullable(inner: ColumnType, column: str, name: str, old: Type | None) -> Json:
        if old is not None and old.kind == "union":
            old = next((each for each in old.members if each.kind != "null"), None)
        return ["null", _type(inner, column, name, old, taken)]

    match columns.kind_of(kind):
        case "struct":
            # A reader takes a record only under the name that it knows.
            full_name = old.name if old is not None and old.kind == "record" else name
            while full_name in taken:
                full_name += "_"
            taken.add(full_name)
            known = {each.name: each.type for each in old.fields} if old else {}
            fields = [
                {
                    "name": columns.checked_name(each, "Avro"),
                    "type": nullable(inner, each, name + columns.type_name(each), known.get(each)),
                    "default": None,
                }
                for each, inner in columns.fields_of(kind).items()
            ]
            return {"type": "record", "name": full_name, "fields": fields}
        case "array" | "map" as container:
            key, inner = (
                ("items", "elementType") if container == "array" else ("values", "valueType")
            )
            within = old.members[0] if old is not None and old.members else None
            return {"type": container, key: nullable(kind[inner], column, name, within)}
        case "decimal":
            precision, scale = columns.digits_of(kind)
            return {
                "type": "bytes",
                "logicalType": "decimal",
                "precision": precision,
                "scale": scale,
            }
        case scalar if scalar in SCALARS:
            return SCALARS[scalar]
    raise columns.unsupported(kind, column, "Avro")
