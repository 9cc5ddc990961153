"""A query that copies a table's rows, and so keeps their keys and their deletions."""

from dataclasses import replace

from pyspark.sql import DataFrame, functions

from floodmark.errors import warn
from floodmark.pipeline.jobs.sql.job import Ranges, SqlJob
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.sinks.topic.columns import SOURCE_KEY, RecordColumns
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.spark.plans import keeps_rows_apart
from floodmark.pipeline.topic import Topic


def as_copy(sql: SqlJob, plan: Plan, columns: RecordColumns) -> tuple[Plan, RecordColumns] | None:
    """Return the plan and columns that give each row the key of its record, if it has one."""
    source = _source(plan)
    if source is None or source.reader.view is not View.LATEST:
        return None
    if not keeps_rows_apart(plan.result):
        return None
    if (query := plan.query.with_source_key(sql.spark)) is None:
        return None
    keyed = sql.plan(query, plan.tables)
    if columns.key is not None:
        # The user's key makes it a copy only if that is the key which the records have.
        given = columns.key_of(keyed.result, compacted=True).cast("binary")
        if not keyed.result.where(given != functions.col(SOURCE_KEY)).isEmpty():
            return None
    return keyed, replace(columns, key=functions.col(SOURCE_KEY))


def with_deletions(records: DataFrame, plan: Plan, ranges: Ranges, target: Topic) -> DataFrame:
    """Delete the target's rows whose keys the source has deleted, or the query leaves out."""
    source = _source(plan)
    assert source is not None
    known = replace(source.reader, view=View.HISTORY).records(ranges[source.name]).select("key")
    present = TopicReader(records.sparkSession, target, View.LATEST).records(target.offsets())
    if strangers := present.join(known, "key", "anti").count():
        warn(
            f"topic {target.name} has keys that {source.reader.topic.name} does not know "
            f"({strangers:,}), and keeps them. Only a copy with --checkpoint can tell another "
            "writer's keys from those whose tombstones have expired"
        )
    gone = present.select("key").join(known, "key", "semi").join(records, "key", "anti")
    gone = gone.join(rejected_keys(plan), "key", "anti")
    return records.unionByName(gone, allowMissingColumns=True)


def rejected_keys(plan: Plan) -> DataFrame:
    """Return the keys whose last record is a bad one. The copy keeps the rows that it has."""
    source = _source(plan)
    assert source is not None
    keys = source.decode(plan.query).rejects().select("key")
    return keys.limit(0) if source.all_fit else keys


def _source(plan: Plan) -> Table | None:
    first = plan.query.syntax.first_table
    return next((each for each in plan.tables if first and each.name == first[0].topic), None)
