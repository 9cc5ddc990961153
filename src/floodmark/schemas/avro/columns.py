"""The columns of an Avro type."""

from floodmark.schemas import columns
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Type
from floodmark.schemas.schema import ColumnType

SCALARS = {"null": "void", "int": "integer", "bytes": "binary", "fixed": "binary", "enum": "string"}
WIDER = {frozenset(("int", "long")): "long", frozenset(("float", "double")): "double"}


def member_name(union: Type, branch: Type) -> str:
    """As Spark names it, unless only their namespaces tell two branches apart."""
    alike = [each for each in union.members if each.short_name == branch.short_name]
    return f"member_{branch.label.replace('.', '_') if len(alike) > 1 else branch.short_name}"


def branches(union: Type) -> list[Type]:
    """Return those that need a column each. Null needs none, nor does a narrower number."""
    present = [each for each in union.members if each.kind != "null"]
    wider = WIDER.get(frozenset(each.kind for each in present))
    if wider and not any(map(logical_type, present)):
        return [each for each in present if each.kind == wider]
    return present


class AvroColumns:
    def __init__(self, root: Type) -> None:
        self.spark_can_decode = True
        self._count = columns.ColumnCount()
        self.type = self._of(root, ())

    def _of(self, avro: Type, around: tuple[Type, ...]) -> ColumnType:
        self._count.add()
        if logical := logical_type(avro):
            self.spark_can_decode &= logical.spark_has_it
            return logical.column
        if avro in around or (avro.kind == "record" and not avro.fields):
            # A table cannot hold itself, nor have a struct of nothing, so these are JSON text.
            self.spark_can_decode = False
            return "string"
        if avro.kind == "record":
            return columns.struct(
                {each.name: self._of(each.type, (*around, avro)) for each in avro.fields}
            )
        if avro.kind == "union":
            members = {member_name(avro, each): self._of(each, around) for each in branches(avro)}
            short_names = {each.short_name.lower() for each in branches(avro)}
            self.spark_can_decode &= len(short_names) == len(members) > 0
            return (
                columns.struct(members)
                if len(members) > 1
                else next(iter(members.values()), "void")
            )
        if avro.members:
            container = columns.array if avro.kind == "array" else columns.mapping
            return container(self._of(avro.members[0], around))
        return SCALARS.get(avro.kind, avro.kind)
