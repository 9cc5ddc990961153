"""An Avro schema."""

from collections.abc import Mapping
from typing import Self

from floodmark.schemas.avro.codec import AvroCodec
from floodmark.schemas.avro.compatibility import incompatibilities
from floodmark.schemas.avro.evolution import with_later_fields
from floodmark.schemas.avro.types import Type, read_type, write_type
from floodmark.schemas.json_text import dump, load_schema
from floodmark.schemas.schema import Incompatibility, InvalidSchema, Json, Schema

_DEFAULTS: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    **dict.fromkeys(("int", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (int, float, str)),
    **dict.fromkeys(("bytes", "string", "enum", "fixed"), (str,)),
    "array": (list,),
    **dict.fromkeys(("map", "record"), (dict,)),
}


class AvroSchema:
    def __init__(self, text: str, references: Mapping[str, "AvroSchema"]) -> None:
        self.named: dict[str, Type] = {}
        for each in references.values():
            self.named |= each.named
        self._borrowed = set(self.named)
        self.root = read_type(load_schema(text), self.named)

    def canonical(self, *, normalize: bool = False) -> str:
        return dump(write_type(self.root, set(self._borrowed), sort=normalize))

    def check_new(self) -> None:
        for field in (field for each in self.root.walk() for field in each.fields):
            if "default" in field.properties and not is_default_for(
                field.type, field.properties["default"]
            ):
                raise InvalidSchema(f"the default of field {field.name} does not fit its type")

    def incompatibilities(self, writer: Self) -> list[Incompatibility]:
        return incompatibilities(self.root, writer.root)

    def codec(self, indexes: tuple[int, ...] = (), newest: Schema | None = None) -> AvroCodec:
        later = newest.root if isinstance(newest, AvroSchema) else self.root
        return AvroCodec(self.root, with_later_fields(self.root, later, is_default_for))


def is_default_for(avro: Type, value: Json) -> bool:
    if avro.kind == "union":
        return any(is_default_for(each, value) for each in avro.members)
    if type(value) not in _DEFAULTS[avro.kind]:
        return False
    if avro.members:
        inner = value.values() if avro.kind == "map" else value
        return all(is_default_for(avro.members[0], each) for each in inner)
    return all(
        is_default_for(each.type, value[each.name])
        if each.name in value
        else "default" in each.properties
        for each in avro.fields
    )


parse = AvroSchema
