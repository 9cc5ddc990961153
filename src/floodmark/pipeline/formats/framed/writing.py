"""Gives a batch's values a registered schema, and writes them in its format."""

from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame, functions
from pyspark.sql.avro.functions import to_avro
from pyspark.sql.types import (
    DataType,
    DateType,
    DecimalType,
    NullType,
    StructField,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.pipeline.formats.framed.in_python import Encoder
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.formats.framed.schemas import columns_of
from floodmark.pipeline.formats.json.structs import with_struct_values
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.schema.conversion import converted
from floodmark.pipeline.schema.merging import common_type
from floodmark.pipeline.schema.types import leaves, plain, readable
from floodmark.pipeline.spark.modules import has_module
from floodmark.pipeline.spark.shipping import arrow_function
from floodmark.registry.client import RegistryClient
from floodmark.registry.records import Content
from floodmark.registry.writers import (
    WriterSchema,
    incompatible,
    latest_schema,
    registered,
    subject_of,
)
from floodmark.schemas.parsing import parse, schema_for
from floodmark.schemas.schema import SchemaType

_STORED_AS_NUMBERS = (DecimalType, DateType, TimestampType, TimestampNTZType)


class _Choice(NamedTuple):
    schema: WriterSchema
    columns: StructType
    """The types in which rows go to the schema."""
    spark_can_encode: bool


@dataclass(frozen=True, slots=True)
class SchemaWriter:
    registry: Registry
    topic: str
    kind: SchemaType

    def declared(self) -> StructType | None:
        with self.registry.client() as client:
            latest = latest_schema(client, subject_of(self.topic))
        return latest and columns_of(parse(latest.source).codec())

    def register(self, schema: StructType) -> None:
        with self.registry.client() as client:
            self._choose(client, plain(schema))

    def encode(self, records: DataFrame, schema: StructType | None) -> DataFrame:
        """`value` is a struct, or else JSON with the types of `schema`, as far as known."""
        records = with_struct_values(records, schema, self.declared)
        own = records.schema["value"].dataType
        if not isinstance(own, StructType):
            return records
        with self.registry.client() as client:
            chosen, columns, spark_can_encode = self._choose(client, plain(own))
        row = converted(functions.col("value"), own, columns, "a column")
        spark = records.sparkSession
        if spark_can_encode and has_module(spark, "avro"):
            value = functions.concat(functions.lit(chosen.frame), to_avro(row, chosen.source.text))
        else:
            value = arrow_function(spark, Encoder(chosen), "binary")(as_json(row))
        return records.withColumn("value", value)

    def _choose(self, client: RegistryClient, own: StructType) -> _Choice:
        subject = subject_of(self.topic)
        latest = latest_schema(client, subject)
        previous = parse(latest.source) if latest and latest.source.type is self.kind else None
        declared = columns_of(previous.codec()) if previous else StructType()
        columns = _widened_to(own, declared)
        made = schema_for(self.kind, columns.jsonValue(), self.topic, previous)
        if latest and previous and _holds(declared, columns):
            # Its readers need not change, and it may say more than types can, as an enum does.
            is_avro = self.kind is SchemaType.AVRO
            return _Choice(
                latest, columns, is_avro and parse(made).canonical() == previous.canonical()
            )
        if (
            self.kind is SchemaType.AVRO
            and (change := _changed_meaning(declared, columns))
            and client.compatibility(subject) != "NONE"
        ):
            raise incompatible(subject, change)
        return _Choice(
            registered(client, subject, Content(schema=made.text, schema_type=self.kind)),
            columns,
            self.kind is SchemaType.AVRO,
        )


def _widened_to(own: StructType, declared: StructType) -> StructType:
    """A column of nulls alone waits for its type: a wrong guess could never be taken back."""
    fields = []
    for field in own:
        if field.name in declared.names:
            fields.append(
                StructField(
                    field.name,
                    common_type(declared[field.name].dataType, field.dataType) or field.dataType,
                )
            )
        elif field.dataType != NullType():
            fields.append(field)
    order = {name: number for number, name in enumerate(declared.names)}
    return plain(
        readable(
            StructType(sorted(fields or own, key=lambda each: order.get(each.name, len(order))))
        )
    )


def _holds(declared: StructType, columns: StructType) -> bool:
    """JSON Schema leaves some types open."""
    known, given = dict(leaves(declared)), dict(leaves(columns))
    return known.keys() == given.keys() and all(
        known[path] in (given[path], NullType()) for path in given
    )


def _changed_meaning(declared: StructType, columns: StructType) -> str | None:
    """Avro's rules ignore logical types. A reader would take the stored number by its own scale."""

    def meaning(kind: DataType) -> object:
        if isinstance(kind, DecimalType):
            return kind.scale
        return kind if isinstance(kind, _STORED_AS_NUMBERS) else None

    before = dict(leaves(declared))
    for path, kind in leaves(columns):
        if before.get(path, NullType()) != NullType() and meaning(before[path]) != meaning(kind):
            old, new = (each.simpleString().upper() for each in (before[path], kind))
            name = ".".join(filter(None, path))
            return (
                f"{name}: it is {old}, and its readers would misread {new}: give it its former "
                "type with a cast or --schema, or another name"
            )
    return None
