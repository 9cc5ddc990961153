"""Read topics through Spark's Kafka connector."""

import json
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.streaming.readwriter import DataStreamReader

from floodmark.client.properties_files import command_config, read_properties
from floodmark.config.client import CLIENT_SETTINGS
from floodmark.errors import UsageError
from floodmark.pipeline.spark.sessions import check_connector
from floodmark.pipeline.topic import Topic

# Few enough for one transaction, and enough that a batch's fixed cost is small.
MAX_RECORDS_IN_A_BATCH = 2_000_000
FILE_PROVIDER = "org.apache.kafka.common.config.provider.FileConfigProvider"


def _options(topic: Topic) -> dict[str, str]:
    return {
        "kafka.bootstrap.servers": topic.servers,
        # By default aborted and open records are returned.
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        "kafka.max.poll.records": "10000",
        # A consumer asks for more at the end of a partition, and its next task waits that out.
        "kafka.fetch.max.wait.ms": "20",
        "includeHeaders": "true",
        **_security_options(),
    }


def _security_options() -> dict[str, str]:
    """Options show in plans and logs, so each only says where Kafka's client can read its value."""
    if (path := command_config()) is None:
        return {}
    given = read_properties(path)
    if set(path) & set(":}"):
        raise UsageError(f"Spark cannot use {path}: move it to a path without ':' and '}}'")
    if Path(path).read_bytes().startswith(BOM_UTF8):
        raise UsageError(f"Spark cannot use {path}: save it without a byte order mark")
    return {
        "kafka.config.providers": "file",
        "kafka.config.providers.file.class": FILE_PROVIDER,
        **{
            f"kafka.{name}": f"${{file:{path}:{name}}}" for name in CLIENT_SETTINGS if name in given
        },
    }


def read_ranges(
    spark: SparkSession,
    topic: Topic,
    offsets: Sequence[range],
    options: Mapping[str, str] | None = None,
) -> DataFrame:
    """Read one range of each partition. Every pass sees the same records, whoever writes."""
    bounds = {
        "assign": json.dumps({topic.name: list(range(len(offsets)))}),
        "startingOffsets": json.dumps(
            {topic.name: dict(enumerate(span.start for span in offsets))}
        ),
        "endingOffsets": json.dumps({topic.name: dict(enumerate(span.stop for span in offsets))}),
    }
    reader = spark.read.format("kafka").options(**_options(topic), **bounds)
    return _load(reader, options)


def read_stream(
    spark: SparkSession, topic: Topic, options: Mapping[str, str] | None = None
) -> DataFrame:
    reader = spark.readStream.format("kafka").options(
        **_options(topic),
        subscribe=topic.name,
        startingOffsets="earliest",
        maxOffsetsPerTrigger=MAX_RECORDS_IN_A_BATCH,
    )
    return _load(reader, options)


def _load(
    reader: DataFrameReader | DataStreamReader, options: Mapping[str, str] | None
) -> DataFrame:
    records = reader.options(**options or {}).load()
    check_connector(records)
    return records
