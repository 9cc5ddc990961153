"""The functions that `floodmark.pipeline` offers."""

import os
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.types import NullType, StructType

from floodmark.errors import UsageError, warn
from floodmark.pipeline.location import Location
from floodmark.pipeline.schema.store import stored_schema
from floodmark.pipeline.schema.types import check_case, contains, parse_schema
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.destination import Destination
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.stream import StreamToTopic
from floodmark.pipeline.sources.topic import connector
from floodmark.pipeline.sources.topic import offsets as positions
from floodmark.pipeline.sources.topic import rows as topic_rows
from floodmark.pipeline.spark.sessions import equip, shared_session
from floodmark.pipeline.topic import Topic, default_servers


def session(master: str | None = None, conf: Mapping[str, str] | None = None) -> SparkSession:
    """Return the running session, or start one. Either way it has Spark's Kafka connector.

    A session that starts here is in UTC, is quiet, and ends with the program.
    """
    return shared_session(master, conf or {})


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
    source = Topic.existing(bootstrap_servers or default_servers(), topic)
    equip(spark)
    if blockage := positions.blockage(source):
        warn(blockage)
    ranges = source.offsets()
    types = parse_schema(schema) or topic_rows.find_schema(spark, source, ranges)
    records = connector.read_ranges(spark, source, ranges, options)
    return _table(records, types, metadata, rejected_column)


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
    source = Topic.existing(bootstrap_servers or default_servers(), topic)
    equip(spark)
    types = parse_schema(schema) or stored_schema(source)
    if types is None or (schema is None and contains(types, NullType)):
        positions.blockage(source)
        types = topic_rows.find_schema(spark, source, source.offsets())
    return _table(connector.read_stream(spark, source, options), types, metadata, rejected_column)


def write(
    table: DataFrame,
    topic: str,
    *,
    key: Column | str | None = None,
    timestamp: Column | str | None = None,
    headers: Column | str | None = None,
    partitions: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    bootstrap_servers: str | None = None,
) -> int:
    """Write every row as a JSON object, in one transaction. Return how many were written.

    `key`, `timestamp` and `headers` are each a column's name or a `Column`. A missing topic is
    created, with `partitions`. With a `checkpoint`, only the first call to succeed writes.
    """
    if table.isStreaming:
        raise UsageError("this DataFrame is a stream: use write_stream")
    equip(table.sparkSession)
    columns = RecordColumns(key, timestamp, headers)
    records = columns.encode(table)
    destination = Destination.of(bootstrap_servers or default_servers(), topic, partitions, columns)
    if checkpoint is None:
        with TopicSink.once(destination.topic()) as sink:
            return sink.write(records, table.schema)

    folder = Location.of(table.sparkSession, checkpoint)
    output, journal = destination.with_checkpoint(folder, {"job": "write"})
    with journal.locked():
        sink, rows = TopicSink.resume(output, journal), 0
        if sink.next_batch == 0:
            journal.plan(0, {})
            rows = sink.write(records, table.schema)
        journal.commit(0)
        return rows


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
    bootstrap_servers: str | None = None,
) -> StreamingQuery:
    """Start a query that writes each row exactly once, whenever it is killed and run again.

    With `available_now` it ends when it has read what is there. Its progress shows as the consumer
    group `group`, by default `floodmark-TOPIC`. The rest is as for `write`.
    """
    if not table.isStreaming:
        raise UsageError("this DataFrame is not a stream: use write")
    equip(table.sparkSession)
    columns = RecordColumns(key, timestamp, headers)
    destination = Destination.of(bootstrap_servers or default_servers(), topic, partitions, columns)
    folder = Location.of(table.sparkSession, checkpoint)
    stream = StreamToTopic(table, columns, destination, folder, {"job": "stream"}, group)
    for source in stream.sources if available_now else ():
        if blockage := positions.blockage(source.topic):
            warn(blockage)
    return stream.start(output_mode, available_now=available_now)


def _table(
    records: DataFrame, schema: StructType, metadata: bool, rejected_column: str | None
) -> DataFrame:
    if rejected_column in schema.names:
        raise UsageError(f"the records have a field {rejected_column!r}: name another column")
    check_case(records.sparkSession, schema)
    extras = {
        topic_rows.metadata_name(name, schema): topic_rows.metadata_column(name)
        for name in (topic_rows.METADATA if metadata else ())
    }
    parsed = topic_rows.parse(records, schema)
    if rejected_column is None:
        return topic_rows.table_of(topic_rows.or_fail(parsed), schema, extras)
    return topic_rows.table_of(parsed, schema, extras | {rejected_column: topic_rows.rejection()})
