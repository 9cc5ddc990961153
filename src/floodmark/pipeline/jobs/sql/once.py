"""A query without a checkpoint, whose rows go into a topic in one transaction."""

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.jobs.sql.job import SqlJob, first_held_back
from floodmark.pipeline.jobs.sql.tables import batch_of, result_of
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target


def write_once(sql: SqlJob, target: Target, columns: RecordColumns) -> None:
    query, topics = sql.parse()
    if held_back := first_held_back(topics):
        raise FloodmarkError(held_back)
    tables, ranges = sql.tables_now(topics)
    result = result_of(sql.spark, query, tables, skip_bad=sql.skips_bad)
    batch = batch_of(columns.encode(result), result.schema, tables, ranges, skip_bad=sql.skips_bad)
    sink = TopicSink(target, f"{target.name} {query.text}")
    Job(sink, sql.progress, {}, rejects=sql.rejects_folder()).run_once(batch)
