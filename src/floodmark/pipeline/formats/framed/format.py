"""Reads framed values. Each schema that Spark can read gets a branch on the JVM.

All other values become JSON, and are then fitted to the table's types as any JSON is. Plain JSON
objects may stand among them, as in a topic that has changed its format.
"""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import DataType, StructField, StructType

from floodmark.pipeline.formats.format import Found, ValueFormat, with_declared
from floodmark.pipeline.formats.framed import on_jvm
from floodmark.pipeline.formats.framed.in_python import DECODED, Decoder
from floodmark.pipeline.formats.framed.schemas import UNFRAMED, TopicSchemas, columns_of, is_framed
from floodmark.pipeline.formats.json.inference import complete_schema
from floodmark.pipeline.formats.json.values import as_standard_json, field_of, once, with_rows
from floodmark.pipeline.schema.conversion import converted
from floodmark.pipeline.schema.merging import common_type
from floodmark.pipeline.schema.names import with_distinct_names
from floodmark.pipeline.schema.types import Path, plain, readable
from floodmark.pipeline.schema.usage import OTHERS
from floodmark.pipeline.spark.shipping import arrow_function
from floodmark.schemas.schema import Codec, Json, SchemaType

MAX_BRANCHES = 32
NO_SCHEMA = "it has no schema id, and is no JSON object with any of the topic's fields"


class _Branch(NamedTuple):
    frame: bytes
    codec: Codec
    columns: StructType
    name: str
    """Of its row, in the struct `branches`."""

    @property
    def row(self) -> Column:
        return functions.col(f"branches.{self.name}")


class FramedFormat(ValueFormat):
    def __init__(self, spark: SparkSession, schemas: TopicSchemas) -> None:
        self._spark, self._schemas = spark, schemas
        self._data = schemas.data()

    def declared(self) -> StructType | None:
        return self._schemas.columns()

    def keep_names(self, columns: StructType) -> None:
        self._schemas.keep_names(columns)

    def defaults(self) -> Mapping[Path, Json]:
        return self._schemas.defaults()

    def examine(self, records: DataFrame, known: StructType | None) -> Found | None:
        frames = self._schemas.survey(records)
        schema = with_declared(known, self.declared())
        found: StructType | None = schema
        if UNFRAMED in frames or not frames.isdisjoint(self._json_codecs()):
            found = complete_schema(records.withColumn("text", self._own_text(schema)), found)
        if not found:
            return None
        return Found(
            found, frames <= {each.frame for each in self._branches(readable(found), None)}
        )

    def decode(
        self, records: DataFrame, schema: StructType, usage: StructType | None
    ) -> tuple[DataFrame, list[Column]]:
        branches, data = self._branches(schema, usage), self._data
        handled = self._starts_with([*(each.frame for each in branches), *self._json_codecs()])
        decoder = Decoder(self._schemas.registry, self._schemas.sources, self._schemas.newest)
        in_python = arrow_function(self._spark, decoder, DECODED)(
            functions.when(is_framed(data) & ~handled, data)
        )
        records = once(self._with_branches(records, branches), in_python, "python")
        text = functions.coalesce("python.text", self._own_text(schema))
        records = with_rows(records.withColumn("text", text), schema, usage)
        is_stray = ~is_framed(data) & functions.isnull("text")
        problem = functions.coalesce(
            self._problem(branches),
            "python.problem",
            functions.when(is_stray, NO_SCHEMA),
            "problem",
        )
        distinct = with_distinct_names(schema)
        fields = [
            self._field(branches, field, field_of(schema, index, usage), usage)
            for index, field in enumerate(distinct)
        ]
        return records.withColumn("problem", problem), fields

    def decode_fitting(
        self, records: DataFrame, schema: StructType
    ) -> tuple[DataFrame, list[Column]]:
        branches = self._branches(schema, None)
        records = self._with_branches(records, branches).withColumn(
            "problem", self._problem(branches)
        )
        return records, [self._field(branches, each, None, None) for each in schema]

    def _branches(self, schema: StructType, usage: StructType | None) -> list[_Branch]:
        if with_distinct_names(schema) != schema:
            return []
        types = {each.name: each.dataType for each in plain(schema)}

        def fits(field: StructField) -> bool:
            if usage is not None and {OTHERS, field.name}.isdisjoint(usage.names):
                return True
            return (
                field.name in types
                and common_type(types[field.name], field.dataType) == types[field.name]
            )

        found = (
            _Branch(frame, codec, columns_of(codec), f"branch{number}")
            for number, (frame, codec) in enumerate(self._schemas.codecs.items())
            if on_jvm.can_decode(self._spark, codec)
        )
        return [each for each in found if all(map(fits, each.columns))][:MAX_BRANCHES]

    def _with_branches(self, records: DataFrame, branches: list[_Branch]) -> DataFrame:
        rows = (
            functions.when(
                self._starts_with([each.frame]), on_jvm.decoded(each.codec, self._after(each.frame))
            ).alias(each.name)
            for each in branches
        )
        return once(records, functions.struct(*rows), "branches") if branches else records

    def _problem(self, branches: list[_Branch]) -> Column:
        found = (
            functions.when(
                self._starts_with([each.frame]) & ~on_jvm.is_good(each.codec, each.row),
                f"not valid {each.codec.type.capitalize()} for its schema",
            )
            for each in branches
        )
        return functions.coalesce(*found, functions.lit(None).cast("string"))

    def _field(
        self,
        branches: list[_Branch],
        field: StructField,
        otherwise: Column | None,
        usage: StructType | None,
    ) -> Column:
        def value(branch: _Branch) -> Column:
            own: DataType = branch.columns[field.name].dataType
            return converted(branch.row[field.name].cast(own), own, field.dataType, field.name)

        is_used = usage is None or field.name in usage.names
        values = [value(each) for each in branches if is_used and field.name in each.columns.names]
        if otherwise is not None or not values:
            values.append(
                functions.lit(None).cast(field.dataType) if otherwise is None else otherwise
            )
        return functions.coalesce(*values) if len(values) > 1 else values[0]

    def _own_text(self, schema: StructType) -> Column:
        """Return the JSON of the values that are JSON already."""
        plain_text = as_standard_json(functions.col("value").cast("string"))
        names = functions.array(*map(functions.lit, schema.names)).cast("array<string>")
        belongs = functions.arrays_overlap(functions.json_object_keys(plain_text), names)
        text = functions.when(~is_framed(self._data), functions.when(belongs, plain_text))
        for frame in self._json_codecs():
            text = text.when(
                self._starts_with([frame]), as_standard_json(self._after(frame).cast("string"))
            )
        return text

    def _json_codecs(self) -> Mapping[bytes, Codec]:
        codecs = self._schemas.codecs
        return {
            frame: each
            for frame, each in codecs.items()
            if each.type is SchemaType.JSON and each.is_row
        }

    def _starts_with(self, frames: list[bytes]) -> Column:
        tests = (functions.startswith(self._data, functions.lit(each)) for each in frames)
        return reduce(or_, tests, functions.lit(False))

    def _after(self, frame: bytes) -> Column:
        return functions.substr(self._data, functions.lit(len(frame) + 1))
