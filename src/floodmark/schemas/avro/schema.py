"""An Avro schema."""

from collections.abc import Iterable, Mapping
from typing import Self

from floodmark.schemas.avro.codec import AvroCodec
from floodmark.schemas.avro.compatibility import incompatibilities
from floodmark.schemas.avro.defaults import has_usable_default
from floodmark.schemas.avro.evolution import with_later_fields
from floodmark.schemas.avro.renames import with_former_names
from floodmark.schemas.avro.types import Type, read_type, write_type
from floodmark.schemas.json_text import dump, load_schema
from floodmark.schemas.schema import ColumnType, Incompatibility, InvalidSchema, Schema, Source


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
            if "default" in field.properties and not has_usable_default(field):
                raise InvalidSchema(f"the default of field {field.name} does not fit its type")

    def incompatibilities(self, writer: Self) -> list[Incompatibility]:
        return incompatibilities(self.root, writer.root)

    def codec(self, indexes: tuple[int, ...] = (), newest: Schema | None = None) -> AvroCodec:
        later = newest.root if isinstance(newest, AvroSchema) else self.root
        return AvroCodec(self.root, with_later_fields(self.root, later))

    def with_names(self, source: Source, earlier: Iterable[Self], kept: ColumnType) -> Source:
        renamed = with_former_names(self.root, (each.root for each in earlier), kept)
        return Source(source.type, dump(write_type(renamed, set())))


parse = AvroSchema
