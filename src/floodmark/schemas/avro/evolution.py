"""The schema by which an older record joins the rows of a newer version."""

from dataclasses import replace

from floodmark.schemas.avro.columns import branches
from floodmark.schemas.avro.compatibility import PROMOTIONS
from floodmark.schemas.avro.defaults import has_usable_default
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Field, Type

TEXT_OR_BYTES = ("string", "bytes")


def with_later_fields(writer: Type, newest: Type) -> Type:
    """Return the writer's type with the newest's names, and with the new fields' defaults.

    Unlike the newest itself, it can always read the writer's values, and it drops no field.
    """
    return _Evolution(writer, newest).copy(writer)


class _Evolution:
    def __init__(self, writer: Type, newest: Type) -> None:
        self._own = {each.name: each for each in writer.walk() if each.name}
        later = {each.name: each for each in newest.walk() if each.name}
        self._later = {name: later[name] for name in self._own.keys() & later.keys()}
        """By the writer's name for a type, what it has become."""
        for old in [each for name, each in self._own.items() if name not in later]:
            for new in later.values():
                if new.name not in self._own and new.kind == old.kind and new.is_called(old):
                    self._later[old.name], self._own[new.name] = new, old
                    break
        self._copies: dict[Type, Type] = {}
        self._apart: dict[Type, Type] = {}

    def copy(self, old: Type) -> Type:
        # A new field may use a type that the writer has too, and a schema has each name once.
        old = self._own.get(old.name, old)
        if old not in self._copies:
            later = self._later.get(old.name, old)
            new = self._copies[old] = replace(old, name=later.name, fields=[], members=[])
            if later.name != old.name:
                new.properties = old.properties | {"aliases": [f".{old.name}"]}
            new.members = [self.copy(each) for each in old.members]
            new.fields = self._fields(old, later) if old.kind == "record" else []
        return self._copies[old]

    def _fields(self, old: Type, later: Type) -> list[Field]:
        unmatched, fields = {each.name: each for each in old.fields}, []
        # A running stream may meet a writer that is newer still, and has renamed a field.
        known = {name for each in later.fields for name in each.names}
        renamed = {
            alias: each.name
            for each in old.fields
            if each.name not in known
            for alias in each.names
        }
        for field in later.fields:
            names = (*field.names, *(renamed.get(each, "") for each in field.names))
            if name := next((each for each in names if each in unmatched), None):
                promoted = self._promoted(unmatched.pop(name).type, field.type)
                fields.append(Field(field.name, self.copy(promoted), {"aliases": [name]}))
            elif has_usable_default(field):
                default = field.properties["default"]
                copy = self.copy if default in (None, []) else self._copy_apart
                fields.append(Field(field.name, copy(field.type), {"default": default}))
        taken = {each.name for each in fields}
        dropped = (each for name, each in unmatched.items() if name not in taken)
        return fields + [Field(each.name, self.copy(each.type), {}) for each in dropped]

    def _copy_apart(self, new: Type) -> Type:
        """A default fits the newest's types, and perhaps not the writer's of the same names."""
        if new not in self._apart:
            name = new.name and f"_later.{new.name}"
            properties = {key: each for key, each in new.properties.items() if key != "aliases"}
            copy = self._apart[new] = replace(new, name=name, properties=properties)
            copy.members = [self._copy_apart(each) for each in new.members]
            copy.fields = [replace(each, type=self._copy_apart(each.type)) for each in new.fields]
        return self._apart[new]

    def _promoted(self, old: Type, later: Type) -> Type:
        """Make the changes that a cast of the column could not: in unions, and text to bytes."""
        has_members = later.kind == "union" and len(branches(later)) > 1
        others = {each.label: each for each in later.alternatives}
        taken = {self._later.get(each.name, each).label for each in old.alternatives}
        own = []
        for one in old.alternatives:
            if one.kind in ("array", "map") and one.kind in others:
                inner = self._promoted(one.members[0], others[one.kind].members[0])
                own.append(replace(one, members=[inner]))
                continue
            wider = [
                each
                for each in others.values()
                if one.kind in PROMOTIONS.get(each.kind, ())
                and each.kind not in taken
                and (has_members or one.kind in TEXT_OR_BYTES)
                and not (one.kind in others or logical_type(one) or logical_type(each))
            ]
            own.append(wider[0] if wider else one)
            taken |= {each.kind for each in wider[:1]}
        if has_members:
            return Type(
                "union", members=own + [others[name] for name in others if name not in taken]
            )
        return replace(old, members=own) if old.kind == "union" else own[0]
