"""JSON as a value format: one object a record."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.format import ValueFormat
from floodmark.pipeline.formats.json.inference import complete_schema
from floodmark.pipeline.formats.json.values import encode_row, field_of, with_rows


class JsonFormat(ValueFormat):
    def infer(self, records: DataFrame, known: StructType | None) -> StructType | None:
        return complete_schema(_with_text(records), known)

    def decode(self, records: DataFrame, schema: StructType) -> tuple[DataFrame, list[Column]]:
        fields = [field_of(schema, index) for index in range(len(schema))]
        return with_rows(_with_text(records), schema), fields

    def encode(self, table: DataFrame) -> Column:
        return encode_row(table)


def _with_text(records: DataFrame) -> DataFrame:
    return records.withColumn("text", functions.col("value").cast("string"))


JSON = JsonFormat()
