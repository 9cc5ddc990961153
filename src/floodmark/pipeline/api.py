"""The functions that `floodmark.pipeline` offers."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.types import NullType, StructType

from floodmark.errors import UsageError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.checkpoint.store import locked
from floodmark.pipeline.checkpoint.streaming import Stream, subscriptions_of
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.store import store_schema, stored_schema
from floodmark.pipeline.schema.types import check_case, contains, parse_schema
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.table import TableSource, from_pandas
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.decoded import (
    METADATA,
    Decoded,
    metadata_column,
    metadata_name,
    rejection,
)
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.spark.sessions import prepare, program_session
from floodmark.pipeline.topic import Topic, default_servers

if TYPE_CHECKING:
    import pandas


def session(master: str | None = None, conf: Mapping[str, str] | None = None) -> SparkSession:
    """Return the running session, or start one. Either way it has Spark's Kafka connector.

    A session that starts here is in UTC, is quiet, and ends with the program.
    """
    return program_session(master, conf or {})


def read(
    spark: SparkSession,
    topic: str,
    *,
    schema: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
) -> DataFrame:
    """Return the records that are committed now, as one row for each JSON object.

    The types are `schema`, or else those stored with the topic, or else inferred. `metadata` adds
    `key`, `partition`, `offset`, `timestamp` and `headers`. A record that does not fit fails the
    query, unless `rejected_column` names a column to hold its `reason` and `bytes`. `options` go
    to Spark's Kafka connector.
    """
    reader = _reader(spark, topic, bootstrap_servers, options)
    _warn_if_held_back(reader.topic)
    ranges = reader.topic.offsets()
    types = parse_schema(schema) or reader.find_schema(ranges)
    return _table(reader.read(ranges, types), types, metadata, rejected_column)


def read_stream(
    spark: SparkSession,
    topic: str,
    *,
    schema: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
) -> DataFrame:
    """Return a stream of the committed records, from the beginning. The rest is as for `read`."""
    reader = _reader(spark, topic, bootstrap_servers, options)
    types = parse_schema(schema) or stored_schema(reader.topic)
    if types is None or (schema is None and contains(types, NullType)):
        offsets.held_back(reader.topic)
        types = reader.find_schema(reader.topic.offsets())
    return _table(reader.read_stream(types), types, metadata, rejected_column)


def write(
    table: "DataFrame | pandas.DataFrame",
    topic: str,
    *,
    key: Column | str | None = None,
    timestamp: Column | str | None = None,
    headers: Column | str | None = None,
    partitions: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    new_job: bool = False,
    bootstrap_servers: str | None = None,
) -> int:
    """Write every row as a JSON object, in one transaction. Return how many were written.

    `key`, `timestamp` and `headers` are each a column's name or a `Column`. A missing topic is
    created, with `partitions`. With a `checkpoint`, only the first call to succeed writes.
    `new_job` lets a new checkpoint write where an earlier one at its path has written.
    """
    table = _spark_table(table)
    if table.isStreaming:
        raise UsageError("this DataFrame is a stream: use write_stream")
    prepare(table.sparkSession)
    batch = Batch(RecordColumns(key, timestamp, headers).encode(table), table.schema)
    target = _target(topic, partitions, timestamp, bootstrap_servers)
    folder = None if checkpoint is None else locate(table.sparkSession, checkpoint)
    job = Job(TopicSink(target), Progress(), {"job": "write"}, folder, new_job=new_job)
    job.run(TableSource(batch))
    return job.progress.counts.written


def write_stream(
    table: DataFrame,
    topic: str,
    *,
    checkpoint: str | os.PathLike[str],
    key: Column | str | None = None,
    timestamp: Column | str | None = None,
    headers: Column | str | None = None,
    partitions: int | None = None,
    output_mode: str = "append",
    available_now: bool = False,
    group: str | None = None,
    new_job: bool = False,
    bootstrap_servers: str | None = None,
) -> StreamingQuery:
    """Start a query that writes each row exactly once, whenever it is killed and run again.

    With `available_now` it ends when it has read what is there. Its progress shows as the consumer
    group `group`, by default `floodmark-TOPIC`. The rest is as for `write`.
    """
    if not isinstance(table, DataFrame) or not table.isStreaming:
        raise UsageError("this DataFrame is not a stream: use write")
    prepare(table.sparkSession)
    records = RecordColumns(key, timestamp, headers).encode(table)
    target = _target(topic, partitions, timestamp, bootstrap_servers)
    folder = locate(table.sparkSession, checkpoint)
    job = Job(TopicSink(target), Progress(), {"job": "stream"}, folder, new_job=new_job)
    with locked(folder):
        stream = Stream.resume(job, subscriptions_of(table), group or default_group(topic))
    store_schema(target.create(), table.schema)
    for each in stream.subscriptions if available_now else ():
        _warn_if_held_back(each.topic)
    return stream.start(records, output_mode, available_now=available_now)


def _reader(
    spark: SparkSession, topic: str, servers: str | None, options: Mapping[str, str] | None
) -> TopicReader:
    reader = TopicReader(spark, Topic.existing(servers or default_servers(), topic), options)
    prepare(spark)
    return reader


def _warn_if_held_back(topic: Topic) -> None:
    if held_back := offsets.held_back(topic):
        warn(held_back)


def _table(
    decoded: Decoded, schema: StructType, metadata: bool, rejected_column: str | None
) -> DataFrame:
    if rejected_column in schema.names:
        raise UsageError(f"the records have a field {rejected_column!r}: name another column")
    check_case(decoded.records.sparkSession, schema)
    extras = {metadata_name(name, schema): metadata_column(name) for name in METADATA if metadata}
    if rejected_column is None:
        return decoded.failing_on_bad().table(extras)
    return decoded.table(extras | {rejected_column: rejection()})


def _spark_table(table: object) -> DataFrame:
    if isinstance(table, DataFrame):
        return table
    # Whoever has a pandas frame has imported pandas.
    if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
        return from_pandas(session(), table)
    raise UsageError(f"write takes a DataFrame of Spark's or pandas', not a {type(table).__name__}")


def _target(
    topic: str, partitions: int | None, timestamp: Column | str | None, servers: str | None
) -> Target:
    event_times = timestamp is not None
    return Target.find(servers or default_servers(), topic, partitions, event_times=event_times)
