"""Read topics through Spark's Kafka connector."""

import json
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from floodmark.pipeline.topic import Topic

# Few enough for one transaction, and enough that a batch's fixed cost is small.
MOST_RECORDS_IN_A_BATCH = 2_000_000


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
    return reader.options(**options or {}).load()


def read_stream(
    spark: SparkSession, topic: Topic, options: Mapping[str, str] | None = None
) -> DataFrame:
    reader = spark.readStream.format("kafka").options(
        **_options(topic),
        subscribe=topic.name,
        startingOffsets="earliest",
        maxOffsetsPerTrigger=MOST_RECORDS_IN_A_BATCH,
    )
    return reader.options(**options or {}).load()
