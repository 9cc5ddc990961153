"""Tells a topic's formats from the records at the ends of its partitions.

So a topic of plain JSON needs no registry, nor the right to read one.
"""

from contextlib import suppress
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import AuthorizationError
from floodmark.client.fetching import ConsumerRecord
from floodmark.client.sampling import sample_records
from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.debezium.format import KEY_WITHOUT_SCHEMA, DebeziumFormat
from floodmark.pipeline.formats.format import ValueFormat
from floodmark.pipeline.formats.framed.format import FramedFormat
from floodmark.pipeline.formats.framed.keys import with_decoded_keys
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.formats.framed.schemas import TopicSchemas
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.output_formats import ChangeFormat
from floodmark.pipeline.topic import Topic
from floodmark.registry.client import registry_url
from floodmark.schemas.framing import split_frame, with_frame

# A key in a binary format would make a Parquet file's text unreadable.
KEY_AS_TEXT = "if(is_valid_utf8(string(key)), string(key), concat('0x', hex(key)))"
_PLAIN_KEY = {
    "key_text": KEY_AS_TEXT,
    "key_value": "string(key)",
    "key_problem": "string(NULL)",
}


class TopicFormats:
    def __init__(
        self,
        spark: SparkSession,
        topic: Topic,
        schema_registry: str | None = None,
        cdc: ChangeFormat | None = None,
    ) -> None:
        self._spark, self._topic, self._cdc = spark, topic, cdc
        self._registry = Registry(topic.servers, registry_url(schema_registry))

    @cached_property
    def values(self) -> ValueFormat:
        if self._cdc is not None:
            return DebeziumFormat(self._spark, self._registry)
        samples = self._samples("value")
        framed = [each for each in samples if split_frame(each)]
        if samples and not framed:
            return JSON
        schemas = TopicSchemas(self._registry, self._topic.name, "value")
        if samples and framed == samples:
            schemas.learn(framed)
            return FramedFormat(self._spark, schemas)
        with suppress(AuthorizationError):
            schemas.learn(framed)
        return FramedFormat(self._spark, schemas) if schemas.codecs else JSON

    def no_columns(self) -> FloodmarkError:
        name = self._topic.name
        if self._cdc is not None:
            return FloodmarkError(
                f"topic {name} holds no change event of Debezium's that can be read"
            )
        if ids := [framed[0] for each in self._samples("value") if (framed := split_frame(each))]:
            return FloodmarkError(
                f"the records of topic {name} name schemas that the registry lacks, such as id "
                f"{ids[0]}: give --schema-registry"
            )
        return FloodmarkError(
            f"topic {name} holds no JSON object to take the columns from: name its schema"
        )

    def with_keys(self, records: DataFrame, *, decoded: bool, typed: bool = True) -> DataFrame:
        """Add each key as text, as a value of its type, and what is wrong with it."""
        records = records.withColumns(
            {name: functions.expr(each) for name, each in _PLAIN_KEY.items()}
        )
        if decoded and self._keys:
            records = with_decoded_keys(records, self._keys, typed=typed)
        if self._cdc is not None:
            records = records.withColumn("key_text", functions.expr(KEY_WITHOUT_SCHEMA))
        return records

    @cached_property
    def _keys(self) -> TopicSchemas | None:
        """A number's bytes may begin with a zero too, so keys need a subject, or all to decode."""
        samples = self._samples("key")
        if (samples or self.values is JSON) and not any(map(split_frame, samples)):
            return None
        schemas = TopicSchemas(self._registry, self._topic.name, "key")
        with suppress(AuthorizationError):
            schemas.learn(samples)
        return (
            schemas
            if schemas.newest or (samples and all(map(schemas.can_decode, samples)))
            else None
        )

    def _samples(self, part: str) -> list[bytes]:
        found = ((getattr(each, part), each.headers) for each in self._records)
        return [with_frame(data, part, headers) for data, headers in found if data is not None]

    @cached_property
    def _records(self) -> list[ConsumerRecord]:
        with Admin(self._topic.servers) as admin:
            return admin.run(sample_records(admin.connections, self._topic.name))
