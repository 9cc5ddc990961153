"""The schema by which an older record joins the rows of a newer version."""

from collections.abc import Callable
from dataclasses import replace

from floodmark.schemas.avro.columns import branches
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Field, Type
from floodmark.schemas.schema import Json


def with_later_fields(writer: Type, newest: Type, is_default: Callable[[Type, Json], bool]) -> Type:
    """Return the writer's type with the newest's names for its fields, and with the new defaults.

    Unlike the newest itself, it can always read the writer's values, and it drops no field.
    """
    named = {each.name: each for each in writer.walk() if each.name}
    later_named = {each.name: each for each in newest.walk() if each.kind == "record"}
    copies: dict[Type, Type] = {}

    def copy(old: Type) -> Type:
        # A new field may use a type that the writer has too, and a schema has each name once.
        old = named.setdefault(old.name, old) if old.name else old
        if old not in copies:
            new = copies[old] = replace(old, fields=[], members=[])
            new.members = [copy(each) for each in old.members]
            new.fields = [replace(each, type=copy(each.type)) for each in fields_of(old)]
        return copies[old]

    def fields_of(old: Type) -> list[Field]:
        later = later_named.get(old.name) or next(
            (each for each in later_named.values() if old.fields and each.is_called(old)), old
        )
        unmatched, fields = {each.name: each for each in old.fields}, []
        for field in later.fields:
            if name := next((each for each in field.names if each in unmatched), None):
                fields.append(
                    Field(
                        field.name,
                        _promoted(unmatched.pop(name).type, field.type),
                        {"aliases": [name]},
                    )
                )
            elif "default" in field.properties and is_default(
                field.type, field.properties["default"]
            ):
                fields.append(
                    Field(field.name, field.type, {"default": field.properties["default"]})
                )
        taken = {each.name for each in fields}
        return fields + [
            Field(name, each.type, {}) for name, each in unmatched.items() if name not in taken
        ]

    return copy(writer)


def _promoted(old: Type, later: Type) -> Type:
    """Make the changes that a cast of the column could not: to a wider union, and text to bytes."""
    if old.kind == later.kind and old.kind in ("array", "map"):
        return replace(old, members=[_promoted(old.members[0], later.members[0])])
    others = later.members if later.kind == "union" else [later]
    by_name = {each.name or each.kind: each for each in others}

    def counterpart(one: Type) -> Type:
        if one.kind in ("array", "map") and one.kind in by_name:
            return _promoted(one, by_name[one.kind])
        other = by_name.get({"string": "bytes", "bytes": "string"}.get(one.kind, ""))
        is_swapped = other is not None and one.kind not in by_name and other.kind not in kinds
        return (
            other
            if other and is_swapped and not (logical_type(one) or logical_type(other))
            else one
        )

    members = old.members if old.kind == "union" else [old]
    kinds = {each.kind for each in members}
    own = [counterpart(each) for each in members]
    if later.kind == "union" and len(branches(later)) > 1:
        taken = {each.name or each.kind for each in own}
        return Type(
            "union", members=own + [each for name, each in by_name.items() if name not in taken]
        )
    return replace(old, members=own) if old.kind == "union" else own[0]
