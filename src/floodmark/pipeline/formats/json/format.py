"""JSON as a value format: one object a record."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import NullType, StructType

from floodmark.pipeline.formats.format import Found, ValueFormat
from floodmark.pipeline.formats.json.inference import complete_schema
from floodmark.pipeline.formats.json.pattern import surely_fits
from floodmark.pipeline.formats.json.values import (
    as_standard_json,
    field_of,
    parsed,
    with_rows,
)
from floodmark.pipeline.schema.types import contains, readable


class JsonFormat(ValueFormat):
    def declared(self) -> None:
        return None

    def examine(self, records: DataFrame, known: StructType | None) -> Found | None:
        if known and not contains(known, NullType) and self.all_fit(records, readable(known)):
            return Found(known, all_fit=True)
        found = complete_schema(_with_text(records), known)
        return None if found is None else Found(found)

    def all_fit(self, records: DataFrame, schema: StructType) -> bool:
        doubtful = records.where(f"NOT {surely_fits('string(value)', schema)}")
        return with_rows(_with_text(doubtful), schema).where("problem IS NOT NULL").isEmpty()

    def decode(
        self, records: DataFrame, schema: StructType, usage: StructType | None
    ) -> tuple[DataFrame, list[Column]]:
        fields = [field_of(schema, index, usage) for index in range(len(schema))]
        return with_rows(_with_text(records), schema, usage), fields

    def decode_fitting(
        self, records: DataFrame, schema: StructType
    ) -> tuple[DataFrame, list[Column]]:
        fields = [field_of(schema, index) for index in range(len(schema))]
        return parsed(_with_text(records), schema, schema).withColumn(
            "problem", functions.expr("string(NULL)")
        ), fields


def _with_text(records: DataFrame) -> DataFrame:
    return records.withColumn("text", as_standard_json(functions.col("value").cast("string")))


JSON = JsonFormat()
