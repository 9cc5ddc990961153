"""Read and write topics through Spark's Kafka connector."""

import json
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

_PRODUCER_OPTIONS = {
    # Together these keep each record, once, when a leader dies with requests in flight.
    "kafka.acks": "all",
    "kafka.enable.idempotence": "true",
    "kafka.compression.type": "lz4",
    "kafka.linger.ms": "50",
    "kafka.batch.size": str(512 * 1024),
}


def source_options(bootstrap_servers: str, topic: str, partitions: int) -> dict[str, str]:
    """Return the options that read a topic's committed records, as a batch or as a stream."""
    return {
        "kafka.bootstrap.servers": bootstrap_servers,
        "assign": json.dumps({topic: list(range(partitions))}),
        # By default a stream starts at the end, and aborted records are returned.
        "startingOffsets": "earliest",
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        "kafka.max.poll.records": "10000",
    }


def read_ranges(
    spark: SparkSession, bootstrap_servers: str, topic: str, offsets: Sequence[range]
) -> DataFrame:
    """Read one range of each partition. Every pass sees the same records, whoever writes."""
    options = source_options(bootstrap_servers, topic, len(offsets)) | {
        "startingOffsets": json.dumps({topic: dict(enumerate(span.start for span in offsets))}),
        "endingOffsets": json.dumps({topic: dict(enumerate(span.stop for span in offsets))}),
    }
    return spark.read.format("kafka").options(**options).load()


def write_at_least_once(records: DataFrame, bootstrap_servers: str, topic: str) -> None:
    """Write the columns `key` and `value`. A task that Spark runs again sends its rows again."""
    options = {"kafka.bootstrap.servers": bootstrap_servers, "topic": topic, **_PRODUCER_OPTIONS}
    records.write.format("kafka").options(**options).save()
