"""The types of a topic's values, kept in the cluster beside it.

A compacted topic holds one record for each schema that was ever written to a topic. The key is
`TOPIC/TOPIC_ID/HASH`, and the value is the schema as Spark's JSON.
"""

import functools
import json
import time

from pyspark.sql.types import NumericType, StringType, StructType

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import BrokerError
from floodmark.client.fetching import read_partition
from floodmark.client.partition_writer import PartitionWriter
from floodmark.errors import FloodmarkError
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.schema.merging import agreed
from floodmark.pipeline.schema.types import overlaid, plain, text_with_numbers
from floodmark.pipeline.topic import Topic
from floodmark.protocol.batch import build_batch

SCHEMAS_TOPIC = "_floodmark_schemas"
_SETTINGS = {"cleanup.policy": "compact"}
_TIMEOUT = 60.0


def stored_schema(topic: Topic) -> StructType | None:
    """Return every field that was written. One whose type is not agreed on is VOID.

    A number that some writer has made text is text, since 02134 would lose its zero as a number.
    """
    if not (schemas := list(_schemas_of(topic).values())):
        return None
    merged = agreed(schemas)
    for field in merged:
        kinds = [each[field.name].dataType for each in schemas if field.name in each.names]
        if StringType() in kinds and any(isinstance(each, NumericType) for each in kinds):
            merged = overlaid(merged, StructType([text_with_numbers(field.name)]))
    return merged


def store_schema(topic: Topic, schema: StructType) -> None:
    _store(topic, plain(schema).json().encode())


@functools.lru_cache(maxsize=1024)
def _store(topic: Topic, value: bytes) -> None:
    key = _prefix(topic) + short_hash(value).encode()
    if key in _schemas_of(topic):
        return
    with Admin(topic.servers) as admin:
        admin.create_topic(SCHEMAS_TOPIC, 1, settings=_SETTINGS, exist_ok=True)
        batch = build_batch([value], time.time_ns() // 1_000_000, keys=[key])
        admin.run(PartitionWriter(admin.connections, SCHEMAS_TOPIC, 0, _TIMEOUT).write([batch]))


def _prefix(topic: Topic) -> bytes:
    return f"{topic.name}/{topic.id}/".encode()


def _schemas_of(topic: Topic) -> dict[bytes, StructType]:
    with Admin(topic.servers) as admin:
        if admin.describe_topic(SCHEMAS_TOPIC) is None:
            return {}
        [offsets] = admin.offsets(SCHEMAS_TOPIC, [0])
        try:
            reading = read_partition(admin.connections, SCHEMAS_TOPIC, 0, offsets, _TIMEOUT)
            records = admin.run(reading)
        except BrokerError as error:
            raise FloodmarkError(f"cannot read the types of topic {topic.name}: {error}") from error
    latest = {
        each.key: each for each in records if each.key and each.key.startswith(_prefix(topic))
    }
    schemas = {}
    for key, record in latest.items():
        try:
            if record.value is not None:
                schemas[key] = StructType.fromJson(json.loads(record.value))
        except (KeyError, TypeError, ValueError):
            raise FloodmarkError(
                f"offset {record.offset} of topic {SCHEMAS_TOPIC} is not a schema: "
                f"name the schema of topic {topic.name} yourself"
            ) from None
    return schemas
