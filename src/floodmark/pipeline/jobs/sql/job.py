"""A query over topics: its result, or its rows written once to a topic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.identifiers import new_id
from floodmark.pipeline.jobs.sql import catalog
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.jobs.sql.tables import Table, batch_of, result_of
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.rejects import Rejects
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class SqlJob:
    spark: SparkSession
    progress: Progress
    servers: str
    text: str
    schemas: Mapping[str | None, str] = field(default_factory=dict)
    """By topic, or under None for a query of one topic."""
    rejects: str | None = None

    @property
    def skips_bad(self) -> bool:
        return self.rejects is not None

    def result(self) -> DataFrame:
        """Return the query's rows. The caller reports `progress.held_back` after using them."""
        described = catalog.answer(self.spark, self.servers, self.text, self._schema_now)
        if described is not None:
            return described
        query, topics = self.parse()
        self.progress.held_back = first_held_back(topics)
        tables, ranges = self.tables_now(topics)
        result = result_of(self.spark, query, tables, skip_bad=self.skips_bad)
        batch = batch_of(result, None, tables, ranges, skip_bad=self.skips_bad)
        if rejects := Rejects.at(self.rejects_folder(), new_id()):
            self.progress.counts = batch.count()
            if self.progress.counts.rejected and batch.rejects is not None:
                rejects.write(batch.rejects(), 0)
        self.progress.step = Step("Running the query", batch.records_to_read)
        return result

    def parse(self) -> tuple[Query, list[Topic]]:
        query = Query.parse(self.spark, self.text)
        names = query.syntax.topics
        if None in self.schemas and len(names) != 1:
            raise UsageError("the query does not read exactly one topic: write --schema TOPIC=DDL")
        if unknown := self.schemas.keys() - {None, *names}:
            raise UsageError(f"--schema names topic {unknown.pop()}, which the query does not read")
        self.progress.step = Step("Finding the columns")
        return query, [Topic.existing(self.servers, name) for name in names]

    def given_schema(self, topic: Topic) -> StructType | None:
        return parse_schema(self.schemas.get(topic.name, self.schemas.get(None)))

    def rejects_folder(self) -> Location | None:
        return None if self.rejects is None else locate(self.spark, self.rejects)

    def _schema_now(self, name: str) -> StructType:
        [table], _ = self.tables_now([Topic.existing(self.servers, name)])
        return table.schema

    def tables_now(self, topics: Sequence[Topic]) -> tuple[list[Table], dict[str, list[range]]]:
        ranges, tables = {topic.name: topic.offsets() for topic in topics}, []
        for topic in topics:
            reader = TopicReader(self.spark, topic)
            schema = self.given_schema(topic) or reader.find_schema(ranges[topic.name])
            tables.append(Table(reader, schema, reader.read(ranges[topic.name], schema)))
        return tables, ranges


def first_held_back(topics: Sequence[Topic]) -> str | None:
    return next(filter(None, map(offsets.held_back, topics)), None)


def as_texts(result: DataFrame, limit: int) -> list[tuple[str | None, ...]]:
    renamed = result.toDF(*map(str, range(len(result.columns))))
    rows = renamed.selectExpr(*(f"string(`{name}`)" for name in renamed.columns))
    return [tuple(row) for row in rows.take(limit)]


def as_objects(result: DataFrame) -> Iterator[str]:
    objects = result.select(as_json(functions.struct("*")))
    return (text for (text,) in objects.toLocalIterator(prefetchPartitions=True))
