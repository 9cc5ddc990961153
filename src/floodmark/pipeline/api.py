"""The functions that `floodmark.pipeline` offers."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from floodmark.pipeline.formats.format import Found
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.output_formats import OutputFormat, output_format
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.types import contains, parse_schema
from floodmark.pipeline.sinks.destination import Destination
from floodmark.pipeline.sinks.output import FolderOutput
from floodmark.pipeline.sinks.topic.aggregates import has_table_keys, keyed_by_group, keys_option
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.table import TableSource, from_pandas
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.decoded import (
    METADATA,
    Decoded,
    free_name,
    metadata_column,
    rejection,
)
from floodmark.pipeline.sources.topic.reader import TopicReader, View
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
    types: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
    schema_registry: str | None = None,
) -> DataFrame:
    """Return the records that are committed now, as one row for each value.

    A compacted topic reads as `latest` does. The types are `schema`, or else those stored with the
    topic, or else inferred; `types` sets only some. `metadata` adds `key`, `partition`, `offset`,
    `timestamp` and `headers`. A record that does not fit fails the query, unless `rejected_column`
    names a column to hold its `reason` and `bytes`. `options` go to Spark's Kafka connector.
    Avro, Protobuf and JSON Schema are decoded by the cluster's schemas, or by those at the URL
    `schema_registry`.
    """
    reader = _reader(spark, topic, schema, types, bootstrap_servers, options, schema_registry)
    view = View.LATEST if reader.topic.is_table() else View.RECORDS
    return _read(replace(reader, view=view), metadata, rejected_column)


def latest(
    spark: SparkSession,
    topic: str,
    *,
    schema: StructType | str | None = None,
    types: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
    schema_registry: str | None = None,
) -> DataFrame:
    """Return the last value of each key that is not deleted. The rest is as for `read`."""
    reader = _reader(spark, topic, schema, types, bootstrap_servers, options, schema_registry)
    return _read(replace(reader, view=View.LATEST), metadata, rejected_column)


def history(
    spark: SparkSession,
    topic: str,
    *,
    schema: StructType | str | None = None,
    types: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
    schema_registry: str | None = None,
) -> DataFrame:
    """Return every record, with `_key`, `_partition`, `_offset` and `_deleted`.

    The rest is as for `read`.
    """
    reader = _reader(spark, topic, schema, types, bootstrap_servers, options, schema_registry)
    return _read(replace(reader, view=View.HISTORY), metadata, rejected_column)


def read_stream(
    spark: SparkSession,
    topic: str,
    *,
    schema: StructType | str | None = None,
    types: StructType | str | None = None,
    metadata: bool = False,
    rejected_column: str | None = None,
    bootstrap_servers: str | None = None,
    options: Mapping[str, str] | None = None,
    schema_registry: str | None = None,
) -> DataFrame:
    """Return a stream of the committed records, from the beginning. The rest is as for `read`."""
    reader = _reader(spark, topic, schema, types, bootstrap_servers, options, schema_registry)
    known = reader.known_schema()
    is_whole = known is not None and known != reader.types and not contains(known, NullType)
    # Older versions of a schema may have fields that the latest lacks.
    if schema is None and not (is_whole and reader.formats.values is JSON):
        offsets.held_back(reader.topic)
        known = None
    known = known or reader.find_schema(reader.records(reader.ranges())).schema
    decoded = reader.decode(reader.stream(), Found(known), with_key=metadata)
    return _table(decoded, metadata, rejected_column)


def write(
    table: "DataFrame | pandas.DataFrame",
    topic: str,
    *,
    key: Column | str | Sequence[str] | None = None,
    timestamp: Column | str | None = None,
    headers: Column | str | None = None,
    deleted: Column | str | None = None,
    as_table: bool = False,
    partitions: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    new_job: bool = False,
    value_format: str = "json",
    bootstrap_servers: str | None = None,
    schema_registry: str | None = None,
) -> int:
    """Write every row as a record, in one transaction. Return how many were written.

    `key`, `timestamp`, `headers` and `deleted` are each a column's name or a `Column`, and `key`
    may be several names. A missing topic is created, with `partitions`, and compacted if
    `as_table`. With a `checkpoint`, only the first call to succeed writes.
    `new_job` lets a new checkpoint write where an earlier one at its path has written.
    `value_format` is "json", or else "avro", "protobuf" or "json-schema", which register a schema.
    """
    table = _spark_table(table)
    if table.isStreaming:
        raise UsageError("this DataFrame is a stream: use write_stream")
    prepare(table.sparkSession)
    columns = RecordColumns(key, timestamp, headers, deleted)
    target = _target(topic, partitions, columns, as_table, bootstrap_servers)
    target.write_as(value_format, schema_registry)
    columns = replace(columns, as_struct=target.writer is not None)
    records = columns.encode(table, compacted=target.is_compacted())
    batch = Batch(records, columns.values(table).schema)
    folder = None if checkpoint is None else locate(table.sparkSession, checkpoint)
    job = Job(
        TopicSink(target), Progress(), {"job": "write", **target.options}, folder, new_job=new_job
    )
    job.run(TableSource(batch))
    return job.progress.counts.written


def write_stream(
    table: DataFrame,
    topic: str,
    *,
    checkpoint: str | os.PathLike[str],
    key: Column | str | Sequence[str] | None = None,
    timestamp: Column | str | None = None,
    headers: Column | str | None = None,
    deleted: Column | str | None = None,
    as_table: bool = False,
    partitions: int | None = None,
    output_mode: str = "append",
    available_now: bool = False,
    group: str | None = None,
    new_job: bool = False,
    value_format: str = "json",
    bootstrap_servers: str | None = None,
    schema_registry: str | None = None,
) -> StreamingQuery:
    """Start a query that writes each row exactly once, whenever it is killed and run again.

    With `available_now` it ends when it has read what is there. Its progress shows as the consumer
    group `group`, by default `floodmark-TOPIC`. The rest is as for `write`.
    """
    if not isinstance(table, DataFrame) or not table.isStreaming:
        raise UsageError("this DataFrame is not a stream: use write")
    prepare(table.sparkSession)
    columns = RecordColumns(key, timestamp, headers, deleted)
    target = _target(topic, partitions, columns, as_table, bootstrap_servers)
    target.write_as(value_format, schema_registry)
    columns = replace(columns, as_struct=target.writer is not None)
    folder = locate(table.sparkSession, checkpoint)
    if table_keys := has_table_keys(folder):
        columns = keyed_by_group(table, columns, target, output_mode)
    records = columns.encode(table, compacted=table_keys and target.is_compacted())
    options = {"job": "stream", **keys_option(table_keys), **target.options}
    job = Job(TopicSink(target), Progress(), options, folder, new_job=new_job)
    stream = _resumed(job, table, group or default_group(topic), available_now)
    target.declare(columns.values(table).schema)
    return stream.start(records, output_mode, available_now=available_now)


def export(
    table: "DataFrame | pandas.DataFrame",
    to: str | os.PathLike[str],
    *,
    format: str | None = None,
    catalog: str | None = None,
    key: Column | str | Sequence[str] | None = None,
    deleted: Column | str | None = None,
    partition_by: str | Sequence[str] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    new_job: bool = False,
) -> int:
    """Add every row to a Delta or Iceberg table, in one commit. Return how many were written.

    `to` is a folder, and `format` is "delta" or "iceberg". With a `catalog` of pyiceberg's, `to` is
    `NAMESPACE.NAME`. With a `key`, a row replaces the one of that key, or deletes it where
    `deleted` is true. `checkpoint` and `new_job` are as for `write`.
    """
    table = _spark_table(table)
    if table.isStreaming:
        raise UsageError("this DataFrame is a stream: use export_stream")
    output = _table_output(table.sparkSession, to, format, catalog, partition_by, key)
    folder = None if checkpoint is None else locate(table.sparkSession, checkpoint)
    output.destination.check_apart(table.sparkSession, folder, None)
    rows = _for_table(output, table, RecordColumns(key, deleted=deleted, as_struct=True))
    job = Job(output.sink(), Progress(), {"job": "write"}, folder, new_job=new_job)
    job.run(TableSource(Batch(rows)))
    return job.progress.counts.written


def export_stream(
    table: DataFrame,
    to: str | os.PathLike[str],
    *,
    checkpoint: str | os.PathLike[str],
    format: str | None = None,
    catalog: str | None = None,
    key: Column | str | Sequence[str] | None = None,
    deleted: Column | str | None = None,
    partition_by: str | Sequence[str] = (),
    output_mode: str = "append",
    available_now: bool = False,
    group: str | None = None,
    new_job: bool = False,
) -> StreamingQuery:
    """Start a query that commits each batch to a table exactly once.

    The keywords are those of `export` and `write_stream`.
    """
    if not isinstance(table, DataFrame) or not table.isStreaming:
        raise UsageError("this DataFrame is not a stream: use export")
    output = _table_output(table.sparkSession, to, format, catalog, partition_by, key)
    columns = output.keyed_for(
        table, RecordColumns(key, deleted=deleted, as_struct=True), output_mode
    )
    rows, folder = _for_table(output, table, columns), locate(table.sparkSession, checkpoint)
    output.destination.check_apart(table.sparkSession, folder, None)
    job = Job(output.sink(), Progress(), {"job": "stream"}, folder, new_job=new_job)
    stream = _resumed(job, table, group or default_group(output.name), available_now)
    return stream.start(rows, output_mode, available_now=available_now)


def _resumed(job: Job, table: DataFrame, group: str, available_now: bool) -> Stream:
    assert job.checkpoint is not None
    with locked(job.checkpoint):
        stream = Stream.resume(job, subscriptions_of(table), group)
    for each in stream.subscriptions if available_now else ():
        _warn_if_held_back(each.topic)
    return stream


def _table_output(
    spark: SparkSession,
    to: str | os.PathLike[str],
    format: str | None,
    catalog: str | None,
    partition_by: str | Sequence[str],
    key: object,
) -> FolderOutput:
    if format not in (OutputFormat.DELTA, OutputFormat.ICEBERG) and (format or not catalog):
        raise UsageError(f'format must be "delta" or "iceberg", not {format!r}')
    prepare(spark)
    columns = [partition_by] if isinstance(partition_by, str) else list(partition_by)
    destination = Destination(os.fspath(to), output_format(format, catalog), catalog, columns)
    return FolderOutput(spark, destination, upsert=key is not None)


def _for_table(output: FolderOutput, table: DataFrame, columns: RecordColumns) -> DataFrame:
    records = columns.encode(table, compacted=output.is_keyed())
    return output.for_sink(records, columns.values(table).schema)


def _reader(
    spark: SparkSession,
    topic: str,
    schema: StructType | str | None,
    types: StructType | str | None,
    servers: str | None,
    options: Mapping[str, str] | None,
    schema_registry: str | None,
) -> TopicReader:
    source = Topic.existing(servers or default_servers(), topic)
    prepare(spark)
    given = parse_schema(schema), parse_schema(types, "--types")
    return TopicReader(
        spark, source, View.RECORDS, *given, options=options, schema_registry=schema_registry
    )


def _read(reader: TopicReader, metadata: bool, rejected_column: str | None) -> DataFrame:
    _warn_if_held_back(reader.topic)
    ranges = reader.ranges()
    found = reader.find_schema(reader.records(ranges) if any(ranges) else None)
    if reader.view is View.LATEST:
        # An action may come much later. By then compaction may have left only newer records.
        bounds = {"startingOffsets": "earliest", "endingOffsets": "latest"}
        reader = replace(reader, options={**bounds, **(reader.options or {})})
        found = Found(found.schema)
    decoded = reader.decode(reader.records(ranges), found, with_key=metadata)
    return _table(decoded, metadata, rejected_column)


def _warn_if_held_back(topic: Topic) -> None:
    if held_back := offsets.held_back(topic):
        warn(held_back)


def _table(decoded: Decoded, metadata: bool, rejected_column: str | None) -> DataFrame:
    if rejected_column in decoded.fields:
        raise UsageError(f"the records have a field {rejected_column!r}: name another column")
    extras = {
        free_name(name, decoded.fields): metadata_column(name) for name in METADATA if metadata
    }
    if rejected_column is None:
        return decoded.failing_on_bad().table(extras)
    return decoded.table(extras | {rejected_column: rejection()})


def _spark_table(table: object) -> DataFrame:
    if isinstance(table, DataFrame):
        return table
    # Whoever has a pandas frame has imported pandas.
    if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
        return from_pandas(session(), table)
    raise UsageError(
        f"the table must be a DataFrame of Spark's or pandas', not a {type(table).__name__}"
    )


def _target(
    topic: str, partitions: int | None, columns: RecordColumns, as_table: bool, servers: str | None
) -> Target:
    event_times = columns.timestamp is not None
    target = Target.find(servers or default_servers(), topic, partitions, event_times=event_times)
    if as_table:
        target.make_table(required=True)
    return target
