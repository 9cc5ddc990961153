"""The topics of one query, as its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.schema.types import differing_in_case, quoted
from floodmark.pipeline.sinks.rejects import Rejects
from floodmark.pipeline.sources.topic import rows as topic_rows
from floodmark.pipeline.sources.topic.connector import read_ranges
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class Table:
    topic: Topic
    schema: StructType
    records: DataFrame


def result_of(
    spark: SparkSession, query: Query, tables: Sequence[Table], *, skip_bad: bool
) -> DataFrame:
    names = [[each.topic.name for each in tables], *(each.schema.names for each in tables)]
    spark.conf.set("spark.sql.caseSensitive", any(map(differing_in_case, names)))

    def attempt(with_metadata: bool) -> DataFrame:
        hidden = {}
        for table in tables:
            extras = {
                name: topic_rows.metadata_column(source)
                for source in (topic_rows.METADATA if with_metadata else ())
                for stem in (source, f"_{source}")
                if query.mentions(name := topic_rows.metadata_name(stem, table.schema))
            }
            parsed = topic_rows.parse(table.records, table.schema)
            sound = topic_rows.sound(parsed) if skip_bad else topic_rows.or_fail(parsed)
            view = topic_rows.table_of(sound, table.schema, extras)
            view.createOrReplaceTempView(quoted(table.topic.name))
            hidden[table.topic.name] = list(extras)
        if query.has_natural_join and (own := [name for each in hidden.values() for name in each]):
            raise UsageError(
                f"NATURAL JOIN would match the records' own {own[0]} too: write USING or ON"
            )
        return spark.sql(query.hiding(hidden))

    try:
        # A query that stands without a record's own columns means something else by their names.
        return attempt(with_metadata=False)
    except AnalysisException:
        try:
            return attempt(with_metadata=True)
        except AnalysisException as error:
            raise UsageError(f"the query is not valid: {root_cause(error)}") from error


def count_and_reject(
    spark: SparkSession,
    tables: Sequence[Table],
    ranges: Mapping[str, Sequence[range]],
    rejects: Rejects | None,
    batch: int,
) -> Counts:
    """Count what the query reads, in a pass of its own, and set the bad records aside."""
    parsed = None
    for table in tables:
        if any(ranges[table.topic.name]):
            records = read_ranges(spark, table.topic, ranges[table.topic.name])
            if rejects is None:
                records = records.withColumn("problem", functions.lit(None))
            else:
                records = topic_rows.parse(records, table.schema).drop("cells", "parsed")
            parsed = records if parsed is None else parsed.union(records)
    if rejects is not None:
        rejects.retract(batch)
    if parsed is None:
        return Counts()
    tally = topic_rows.counts_of(parsed.agg(*topic_rows.counts()).collect()[0].asDict())
    if rejects is not None and tally.rejected:
        rejects.write(topic_rows.rejects_of(parsed), batch)
    return tally
