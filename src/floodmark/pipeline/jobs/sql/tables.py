"""The topics of one query, as its tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.schema.types import differing_in_case, quoted
from floodmark.pipeline.sources.topic.decoded import (
    METADATA,
    Decoded,
    count_columns,
    counts_of,
    metadata_column,
    metadata_name,
)
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.spark.errors import root_cause


@dataclass(frozen=True, slots=True)
class Table:
    reader: TopicReader
    schema: StructType
    decoded: Decoded

    @property
    def name(self) -> str:
        return self.reader.topic.name


def result_of(
    spark: SparkSession, query: Query, tables: Sequence[Table], *, skip_bad: bool
) -> DataFrame:
    names = [[each.name for each in tables], *(each.schema.names for each in tables)]
    spark.conf.set("spark.sql.caseSensitive", any(map(differing_in_case, names)))

    def attempt(with_metadata: bool) -> DataFrame:
        hidden = {}
        for table in tables:
            extras = {
                name: metadata_column(source)
                for source in (METADATA if with_metadata else ())
                for stem in (source, f"_{source}")
                if query.mentions(name := metadata_name(stem, table.schema))
            }
            good = table.decoded.skipping_bad() if skip_bad else table.decoded.failing_on_bad()
            good.table(extras).createOrReplaceTempView(quoted(table.name))
            hidden[table.name] = list(extras)
        own = [name for each in hidden.values() for name in each]
        if own and query.syntax.has_natural_join:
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


def batch_of(
    rows: DataFrame,
    schema: StructType | None,
    tables: Sequence[Table],
    ranges: Mapping[str, Sequence[range]],
    *,
    skip_bad: bool,
) -> Batch:
    """A query may read a record twice or not at all, so counting takes a pass of its own."""

    def records_of(table: Table) -> DataFrame:
        if skip_bad:
            return table.reader.read(ranges[table.name], table.schema).records
        return table.reader.records(ranges[table.name]).withColumn("problem", functions.lit(None))

    read = [each for each in tables if any(ranges[each.name])]

    def count() -> Counts:
        if not read:
            return Counts()
        records = _union(records_of(each).select("value", "problem") for each in read)
        return counts_of(records.agg(*count_columns()).collect()[0].asDict())

    def rejects() -> DataFrame:
        decoded = (each.reader.read(ranges[each.name], each.schema) for each in read)
        return _union(each.rejects() for each in decoded)

    size = sum(len(span) for spans in ranges.values() for span in spans)
    return Batch(rows, schema, count, rejects, records_to_read=size)


def _union(tables: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda first, second: first.union(second), tables)
