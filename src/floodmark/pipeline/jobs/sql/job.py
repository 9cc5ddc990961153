"""A query over topics, as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.admin.offset_reset import parse_start
from floodmark.errors import UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.formats.format import Found
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.jobs.common import JobOptions, rejects_at
from floodmark.pipeline.jobs.sql import catalog
from floodmark.pipeline.jobs.sql.joins import warn_of_plain_joins
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.jobs.sql.query import Query, topic_and_view
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.rejects import check_limit
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.topic import Topic

ByTopic: TypeAlias = Mapping[str | None, str]
"""Under None, for a query of one topic."""
Readers: TypeAlias = Mapping[str, TopicReader]
"""By the names of the query's tables."""
Ranges: TypeAlias = Mapping[str, Sequence[range]]


@dataclass(frozen=True, slots=True)
class SqlJob(JobOptions):
    spark: SparkSession
    progress: Progress
    servers: str
    text: str
    schemas: ByTopic = field(default_factory=dict)
    types: ByTopic = field(default_factory=dict)
    start: str | None = None

    def result(self) -> DataFrame:
        """Return the query's rows. The caller reports `progress.held_back` after using them."""
        described = catalog.answer(self.spark, self.servers, self.text, self._schema_now)
        if described is not None:
            return described
        query, readers = self.parse()
        self.progress.held_back = first_held_back(readers)
        ranges = {name: reader.ranges() for name, reader in readers.items()}
        plan = self.plan(query, tables_at(readers, ranges))
        warn_of_plain_joins(plan)
        if rejects := rejects_at(self.spark, self.servers, self.rejects):
            batch = whole_batch(plan, plan.result, ranges)
            self.progress.counts = batch.count()
            check_limit(batch, self.progress.counts, self.max_rejects)
            if self.progress.counts.rejected and batch.rejects is not None:
                rejects.write(batch.rejects(), 0, None)
        self.progress.step = Step("Running the query", size_of(ranges))
        return plan.result

    def parse(self) -> tuple[Query, dict[str, TopicReader]]:
        query = Query.parse(self.spark, self.text)
        self.progress.step = Step("Finding the columns")
        return query, self._readers(query.syntax.topics)

    def plan(self, query: Query, tables: Sequence[Table]) -> Plan:
        return Plan.of(self.spark, query, tables, skip_bad=self.rejects is not None)

    def _readers(self, tables: Sequence[str]) -> dict[str, TopicReader]:
        named = {table: topic_and_view(table) for table in tables}
        topics = {name: Topic.existing(self.servers, name) for name, _ in named.values()}
        self.check_rejects_apart(topics)
        schemas = _by_topic("--schema", self.schemas, list(topics))
        types = _by_topic("--types", self.types, list(topics))
        compacted = self.tables_among(
            self.spark, [topics[each] for each in tables if each in topics]
        )
        start, readers = parse_start(self.start), {}
        for table, (name, view) in named.items():
            view = view or (View.LATEST if name in compacted else View.RECORDS)
            given = schemas.get(name), types.get(name), None if view is View.LATEST else start
            readers[table] = TopicReader(self.spark, topics[name], view, *given)
        if start is not None and not any(each.start for each in readers.values()):
            raise UsageError("a table is always read whole: use --from with history(TOPIC)")
        return readers

    def _schema_now(self, name: str) -> StructType:
        readers = self._readers([name])
        [table] = tables_at(readers, {name: readers[name].ranges()})
        return table.reader.decode(table.records, Found(table.schema)).table().schema


def tables_at(readers: Readers, ranges: Ranges) -> list[Table]:
    tables = []
    for name, reader in readers.items():
        records = reader.records(ranges[name])
        sample = records if any(ranges[name]) else None
        if sample is None and reader.start is not None:
            # With --from there may be no record to read, and yet earlier ones tell the columns.
            sample = reader.records(reader.topic.offsets())
        schema, all_fit = reader.find_schema(sample)
        tables.append(Table(name, reader, schema, records, all_fit))
    return tables


def whole_batch(plan: Plan, rows: DataFrame, ranges: Ranges) -> Batch:
    return plan.batch(rows, {each.name: each.records for each in plan.tables}, size_of(ranges))


def size_of(ranges: Ranges) -> int:
    return sum(len(span) for spans in ranges.values() for span in spans)


def first_held_back(readers: Readers) -> str | None:
    return next(filter(None, (offsets.held_back(each.topic) for each in readers.values())), None)


def as_texts(result: DataFrame, limit: int) -> list[tuple[str | None, ...]]:
    renamed = result.toDF(*map(str, range(len(result.columns))))
    rows = renamed.selectExpr(*(f"string(`{name}`)" for name in renamed.columns))
    return [tuple(row) for row in rows.take(limit)]


def as_objects(result: DataFrame) -> Iterator[str]:
    objects = result.select(as_json(functions.struct("*")))
    return (text for (text,) in objects.toLocalIterator(prefetchPartitions=True))


def _by_topic(flag: str, given: ByTopic, topics: Sequence[str]) -> dict[str, StructType | None]:
    if None in given and len(topics) != 1:
        raise UsageError(f"the query does not read exactly one topic: write {flag} TOPIC=DDL")
    if unknown := given.keys() - {None, *topics}:
        raise UsageError(f"{flag} names topic {unknown.pop()}, which the query does not read")
    return {name or topics[0]: parse_schema(text, flag) for name, text in given.items()}
