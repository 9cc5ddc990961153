"""An event that deletes a row becomes a tombstone, and any other the row as it is afterwards."""

import json
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.debezium.events import UNWRAPPED, Unwrapper
from floodmark.pipeline.formats.format import Found, ValueFormat, with_declared
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.formats.framed.schemas import with_header_frame
from floodmark.pipeline.formats.json.inference import complete_schema
from floodmark.pipeline.formats.json.values import field_of, once, with_rows
from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.types import plain
from floodmark.pipeline.spark.shipping import arrow_function

# A key's schema changes with the converter's settings, and the row stays the same one.
KEY_WITHOUT_SCHEMA = (
    "if(json_object_keys(key_text) = array('schema', 'payload'), "
    "get_json_object(key_text, '$.payload'), key_text)"
)


class DebeziumFormat(ValueFormat):
    def __init__(self, spark: SparkSession, registry: Registry) -> None:
        self._spark, self._registry = spark, registry

    def declared(self) -> StructType | None:
        return None

    def examine(self, records: DataFrame, known: StructType | None) -> Found | None:
        events = self._unwrapped(records).where("text IS NOT NULL OR event.types IS NOT NULL")
        newest_first = events.groupBy("event.types").agg(functions.max("timestamp").alias("last"))
        listed = [
            each for each, _ in newest_first.orderBy(functions.desc("last"), "types").collect()
        ]
        declared = (plain(StructType.fromJson(json.loads(each))) for each in listed if each)
        found: StructType | None = with_declared(known, reduce(widened, declared, StructType()))
        if None in listed:
            found = complete_schema(events.where("event.types IS NULL"), found)
        return Found(found) if found else None

    def decode(
        self, records: DataFrame, schema: StructType, usage: StructType | None
    ) -> tuple[DataFrame, list[Column]]:
        rows = with_rows(self._unwrapped(records), schema, usage).withColumns(
            {
                "problem": functions.coalesce("event.problem", "problem"),
                "value": functions.expr("if(event.deletes, NULL, value)"),
            }
        )
        return rows, [field_of(schema, index, usage) for index in range(len(schema))]

    def decode_fitting(
        self, records: DataFrame, schema: StructType
    ) -> tuple[DataFrame, list[Column]]:
        return self.decode(records, schema, None)

    def _unwrapped(self, records: DataFrame) -> DataFrame:
        unwrap = arrow_function(self._spark, Unwrapper(self._registry), UNWRAPPED)
        events = once(records, unwrap(with_header_frame("value")), "event")
        return events.withColumn("text", functions.col("event.text"))
