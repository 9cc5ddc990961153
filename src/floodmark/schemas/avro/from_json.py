"""JSON as the plain value that Avro stores. What would not come back the same is refused."""

from floodmark.schemas import scalars
from floodmark.schemas.avro.columns import branches, member_name
from floodmark.schemas.avro.defaults import stored_default
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Field, Type, is_value_of
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import BadValue, Json

LAST_TRIED = {"bytes": 1, "fixed": 1, "double": 2, "float": 3}
"""Text may look like base64, and a float may round a number that another branch keeps."""


def from_json(avro: Type, value: Json, path: str) -> Json:
    if avro.kind == "union":
        return _union(avro, value, path)
    try:
        if logical := logical_type(avro):
            return logical.from_json(value)
        return _plain(avro, value, path)
    except (ValueError, TypeError, ArithmeticError, AttributeError) as error:
        raise BadValue(f"{path} does not fit its type: {error}") from None


def _union(avro: Type, value: Json, path: str) -> Json:
    # A union that was read into a table is a struct with one member that is not null.
    members = {member_name(avro, each): each for each in branches(avro)}
    if len(members) > 1 and isinstance(value, dict) and value and value.keys() <= members.keys():
        if given := [name for name in value if value[name] is not None]:
            branch = members[given[0]]
            return branch.label, from_json(branch, value[given[0]], path)
        value = None
    failures = []
    for branch in sorted(
        avro.members, key=lambda each: 0 if logical_type(each) else LAST_TRIED.get(each.kind, 0)
    ):
        try:
            return branch.label, from_json(branch, value, path)
        except BadValue as error:
            failures += [error] if branch.kind != "null" else []
    raise failures[0] if failures else BadValue(f"{path} must be null")


def _field(field: Field, record: Json) -> Json:
    if field.name in record:
        return from_json(field.type, record[field.name], f"field {field.name}")
    if "default" in field.properties:
        return stored_default(field)
    try:
        return from_json(field.type, None, f"field {field.name}")
    except BadValue:
        raise BadValue(f"field {field.name} is missing") from None


def _plain(avro: Type, value: Json, path: str) -> Json:
    if not is_value_of(avro, value):
        raise ValueError(f"{dump(value)[:40]} is no {avro.short_name}")
    match avro.kind:
        case "record":
            if unknown := value.keys() - {each.name for each in avro.fields}:
                raise BadValue(f"the schema has no field {min(unknown)}")
            return {each.name: _field(each, value) for each in avro.fields}
        case "array":
            return [from_json(avro.members[0], each, path) for each in value]
        case "map":
            return {key: from_json(avro.members[0], each, path) for key, each in value.items()}
        case "bytes" | "fixed":
            data = scalars.bytes_from(value)
            if avro.kind == "fixed" and len(data) != avro.size:
                raise ValueError(f"it has {len(data)} bytes, and not {avro.size}")
            return data
        case "float" | "double":
            return scalars.float_from(value, single=avro.kind == "float")
    return value
