"""JSON as a value format: one object a record."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.format import ValueFormat
from floodmark.pipeline.formats.json.inference import complete_schema
from floodmark.pipeline.formats.json.values import (
    as_standard_json,
    encode_row,
    field_of,
    parsed,
    with_rows,
)


class JsonFormat(ValueFormat):
    def all_fit(self, records: DataFrame, schema: StructType) -> bool:
        return with_rows(_with_text(records), schema).where("problem IS NOT NULL").isEmpty()

    def infer(self, records: DataFrame, known: StructType | None) -> StructType | None:
        return complete_schema(_with_text(records), known)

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

    def encode(self, table: DataFrame) -> Column:
        return encode_row(table)


def _with_text(records: DataFrame) -> DataFrame:
    return records.withColumn("text", as_standard_json(functions.col("value").cast("string")))


JSON = JsonFormat()
