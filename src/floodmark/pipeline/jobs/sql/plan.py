"""A query over its tables: its result, and the reading of records that goes with that result."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.formats.format import Found
from floodmark.pipeline.jobs.sql import event_time
from floodmark.pipeline.jobs.sql.query import Query, mentions
from floodmark.pipeline.schema.names import differ_in_case, named, quoted, with_distinct_names
from floodmark.pipeline.schema.types import readable
from floodmark.pipeline.schema.usage import OTHERS, whole
from floodmark.pipeline.sinks.topic.columns import SOURCE_KEY
from floodmark.pipeline.sources.topic.decoded import METADATA, Decoded, free_name, metadata_column
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.spark.scans import fields_read, placeholder


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    reader: TopicReader
    schema: StructType
    records: DataFrame
    all_fit: bool = False
    usage: StructType | None = None
    """The fields that the query reads, if not all of them."""

    def decode(self, query: Query, records: DataFrame | None = None) -> Decoded:
        decoded = self.reader.decode(
            self.records if records is None else records,
            Found(self.schema, self.all_fit),
            self.usage,
            with_key=_may_read_key(query),
        )
        watermarks = [each for each in query.syntax.watermarks if self.name in each.topics]
        return event_time.prepared(decoded, self.schema, watermarks, self.records.isStreaming)


@dataclass(frozen=True, slots=True)
class Plan:
    query: Query
    tables: Sequence[Table]
    result: DataFrame

    @classmethod
    def of(
        cls, spark: SparkSession, query: Query, tables: Sequence[Table], *, skip_bad: bool
    ) -> "Plan":
        types = [readable(each.schema) for each in tables]
        has_twins = any(with_distinct_names(each) != each for each in types)
        spark.conf.set(
            "spark.sql.caseSensitive", has_twins or differ_in_case([t.name for t in tables])
        )
        if not all(each.all_fit for each in tables):
            tables = _with_usage(spark, query, tables)
        decoded = {each.name: each.decode(query) for each in tables}
        good = {
            name: each.skipping_bad() if skip_bad else each.failing_on_bad()
            for name, each in decoded.items()
        }

        def view(table: Table, extras: Mapping[str, str]) -> DataFrame:
            columns = {
                name: functions.col("key") if name == SOURCE_KEY else metadata_column(source)
                for name, source in extras.items()
            }
            return good[table.name].table(columns)

        try:
            result = _result(
                spark, query, tables, {n: list(d.fields) for n, d in good.items()}, view
            )
        except AnalysisException as error:
            is_no_time = error.getCondition() == "EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE"
            advice = " If some values are no times, give --types 'COLUMN TIMESTAMP'" * is_no_time
            raise UsageError(f"the query is not valid: {root_cause(error)}{advice}") from error
        return cls(query, tables, result)

    def batch(
        self, rows: DataFrame, read: Mapping[str, DataFrame], size: int | None = None
    ) -> Batch:
        """A query may read a record twice or not at all, so counting takes a pass of its own."""
        decoded = [
            each.decode(self.query, read[each.name]) for each in self.tables if each.name in read
        ]
        return Batch(
            rows,
            count=cache(lambda: sum((each.count() for each in decoded), Counts())),
            rejects=lambda: reduce(lambda a, b: a.union(b), (each.rejects() for each in decoded)),
            records_to_read=size,
        )


def _result(
    spark: SparkSession,
    query: Query,
    tables: Sequence[Table],
    columns: Mapping[str, Sequence[str]],
    view: Callable[[Table, Mapping[str, str]], DataFrame],
) -> DataFrame:
    def attempt(with_metadata: bool) -> DataFrame:
        hidden = {}
        for table in tables:
            names = {
                free_name(stem, table.schema.names): source
                for source in (METADATA if with_metadata else ())
                for stem in (source, f"_{source}")
            }
            extras = {
                name: source
                for name, source in {**names, SOURCE_KEY: "key"}.items()
                if mentions(query.text, name) and name not in columns[table.name]
            }
            view(table, extras).createOrReplaceTempView(quoted(table.name))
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
        return attempt(with_metadata=True)


def _with_usage(spark: SparkSession, query: Query, tables: Sequence[Table]) -> list[Table]:
    """Plan the query over empty tables that each have a field more, and see what it reads."""
    shapes = {each.name: _shape(each, query) for each in tables}

    def view(table: Table, extras: Mapping[str, str]) -> DataFrame:
        keyed = table.reader.formats.with_keys(table.records, decoded=_may_read_key(query))
        own = keyed.select(
            *(metadata_column(source).alias(name) for name, source in extras.items())
        )
        return placeholder(spark, table.name, StructType([*shapes[table.name], *own.schema]))

    try:
        names = {name: shape.names for name, shape in shapes.items()}
        read = fields_read(_result(spark, query, tables, names, view))
    except AnalysisException:
        # The extra field is in the way, as in a UNION of `*`. Or the query is wrong.
        return list(tables)

    def usage(table: Table) -> StructType:
        found, types = read.get(table.name, StructType()), shapes[table.name]
        # Outside a stream, Spark drops a watermark before it prunes.
        timed = " ".join(each.expression for each in query.syntax.watermarks)
        fields = []
        for name in (*table.schema.names, OTHERS):
            if mentions(timed, name):
                fields.append(types[name])
            elif name in found.names:
                fields.append(found[name])
        return StructType(fields)

    return [replace(each, usage=usage(each)) for each in tables]


def _shape(table: Table, query: Query) -> StructType:
    types = whole(event_time.zoned(readable(table.schema), query.syntax.watermarks))
    if table.reader.view is not View.HISTORY:
        return types
    keyed = table.reader.formats.with_keys(table.records, decoded=False)
    changes = Decoded(keyed, dict.fromkeys(table.schema.names, named("key"))).as_changes()
    return StructType([*types, *changes.table().schema.fields[len(table.schema) :]])


def _may_read_key(query: Query) -> bool:
    return re.search(r"(?<!\w)_*key(?!\w)", query.text, re.IGNORECASE) is not None
