"""Reads one topic in its value format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.format import ValueFormat
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.schema.store import stored_schema
from floodmark.pipeline.schema.types import filled, readable
from floodmark.pipeline.sources.topic import connector
from floodmark.pipeline.sources.topic.decoded import Decoded
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class TopicReader:
    spark: SparkSession
    topic: Topic
    options: Mapping[str, str] | None = None
    """For Spark's Kafka connector."""
    value_format: ValueFormat = JSON

    def find_schema(self, ranges: Sequence[range], earlier: StructType | None = None) -> StructType:
        """Return the stored types, with those of any other field that these records have."""
        known = stored_schema(self.topic)
        if earlier is not None:
            known = earlier if known is None else filled(earlier, known)
        if any(ranges):
            records = connector.read_ranges(self.spark, self.topic, ranges)
            known = self.value_format.infer(records, known)
        if known is None:
            raise FloodmarkError(
                f"topic {self.topic.name} holds no JSON object to take the columns from: "
                "name its schema"
            )
        return known

    def records(self, ranges: Sequence[range]) -> DataFrame:
        return connector.read_ranges(self.spark, self.topic, ranges, self.options)

    def read(self, ranges: Sequence[range], schema: StructType) -> Decoded:
        return self._decode(self.records(ranges), schema)

    def read_stream(self, schema: StructType) -> Decoded:
        return self._decode(connector.read_stream(self.spark, self.topic, self.options), schema)

    def _decode(self, records: DataFrame, schema: StructType) -> Decoded:
        records, fields = self.value_format.decode(records, readable(schema))
        return Decoded(records, dict(zip(schema.names, fields, strict=True)))
