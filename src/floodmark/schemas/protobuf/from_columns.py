"""A Protobuf schema for a table's rows. A field keeps its number, and no number is used again."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto

from floodmark.schemas import columns
from floodmark.schemas.protobuf.compatibility import is_map
from floodmark.schemas.protobuf.schema import ProtobufSchema
from floodmark.schemas.protobuf.well_known import DECIMAL, TIMESTAMP
from floodmark.schemas.schema import ColumnType, Schema

SCALARS = {
    **dict.fromkeys(("byte", "short", "integer"), "int32"),
    # Protobuf has no time without a zone, so that stays the text that it is in JSON.
    **dict.fromkeys(("string", "void", "timestamp_ntz"), "string"),
    "long": "int64",
    "float": "float",
    "double": "double",
    "boolean": "bool",
    "binary": "bytes",
    "decimal": f".{DECIMAL}",
    "timestamp": f".{TIMESTAMP}",
    "date": ".google.type.Date",
}
IMPORTS = {
    "confluent.field_meta": "confluent/meta.proto",
    DECIMAL: "confluent/type/decimal.proto",
    TIMESTAMP: "google/protobuf/timestamp.proto",
    "google.type.Date": "google/type/date.proto",
}


def schema_text(table: ColumnType, name: str, previous: Schema | None) -> str:
    old = previous.message_at((0,)) if isinstance(previous, ProtobufSchema) else None
    body = "\n".join(_message(table, old.name if old else columns.type_name(name), old))
    package = f"package {old.file.package};" if old and old.file.package else ""
    imports = "".join(f'import "{file}";' for used, file in IMPORTS.items() if used in body)
    return f'syntax = "proto3"; {package} {imports}\n{body}'


def _message(struct: ColumnType, name: str, old: Any) -> Iterator[str]:
    fields, known = columns.fields_of(struct), dict(old.fields_by_name) if old else {}
    earlier = DescriptorProto()
    if old is not None:
        old.CopyToProto(earlier)
    reserved = [(each.start, each.end - 1) for each in earlier.reserved_range]
    reserved += [(each.number, each.number) for each in earlier.field if each.name not in fields]
    numbers = count(
        1 + max([0, *(each.number for each in earlier.field), *(last for _, last in reserved)])
    )
    yield f"message {name} {{"
    yield from (f"reserved {first} to {last};" for first, last in sorted(reserved))
    for column, kind in fields.items():
        before = known.get(columns.checked_name(column, "Protobuf"))
        number = before.number if before else next(numbers)
        container = columns.kind_of(kind)
        inner = (
            kind.get("elementType") or kind.get("valueType") or kind
            if isinstance(kind, dict)
            else kind
        )
        if columns.kind_of(inner) == "struct":
            within = (
                before
                and (before.message_type.fields[1] if is_map(before) else before).message_type
            )
            spelled = within.name if within else f"{columns.type_name(column)}Record"
            yield from _message(inner, spelled, within)
        elif (spelled := SCALARS.get(columns.kind_of(inner), "")) == "":
            raise columns.unsupported(inner, column, "Protobuf")
        declared = {"array": f"repeated {spelled}", "map": f"map<string, {spelled}>"}.get(container)
        yield f"{declared or f'optional {spelled}'} {column} = {number}{_options(inner)};"
    yield "}"


def _options(kind: ColumnType) -> str:
    if columns.kind_of(kind) != "decimal":
        return ""
    pairs = zip(("precision", "scale"), columns.digits_of(kind), strict=True)
    params = " ".join(f'params {{ key: "{name}" value: "{digits}" }}' for name, digits in pairs)
    return f" [(.confluent.field_meta) = {{ {params} }}]"
