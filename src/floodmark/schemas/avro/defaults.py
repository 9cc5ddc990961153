"""A field's default, as the plain value that Avro would have stored for it."""

from contextlib import suppress

from floodmark.schemas.avro.types import Field, Type, is_value_of
from floodmark.schemas.schema import Json


def has_usable_default(field: Field) -> bool:
    with suppress(KeyError, ValueError, OverflowError, RecursionError):
        stored_default(field)
        return True
    return False


def stored_default(field: Field) -> Json:
    return _stored(field.type, field.properties["default"], set())


def _stored(avro: Type, value: Json, failed: set[tuple[Type, int]]) -> Json:
    """Without `failed`, unions within unions would be tried in every combination."""
    if avro.kind == "union":
        for branch in (each for each in avro.members if (each, id(value)) not in failed):
            with suppress(KeyError, ValueError):
                return branch.label, _stored(branch, value, failed)
            failed.add((branch, id(value)))
        raise ValueError("it fits no branch")
    if not is_value_of(avro, value):
        raise ValueError("it does not fit")
    match avro.kind:
        case "record":
            return {
                each.name: _stored(each.type, value[each.name], failed)
                if each.name in value
                else _stored(each.type, each.properties["default"], failed)
                for each in avro.fields
            }
        case "array":
            return [_stored(avro.members[0], each, failed) for each in value]
        case "map":
            return {key: _stored(avro.members[0], each, failed) for key, each in value.items()}
        case "bytes" | "fixed":
            return value.encode("latin-1")
        case "float" | "double":
            return float(value)
    return value
