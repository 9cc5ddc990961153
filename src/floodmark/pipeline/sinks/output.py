"""Where a query's rows go. The query makes keyed records of them, whatever their output is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.checkpoint.store import Options
from floodmark.pipeline.formats.detection import KEY_AS_TEXT
from floodmark.pipeline.formats.json.structs import with_struct_values
from floodmark.pipeline.sinks.destination import Destination
from floodmark.pipeline.sinks.sink import Sink
from floodmark.pipeline.sinks.table.upserts import as_changes
from floodmark.pipeline.sinks.topic.aggregates import keyed_by_group
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.spark.grouping import grouping_of


class Output(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def topic_names(self) -> Sequence[str]: ...

    @property
    def options(self) -> Options:
        """What a checkpoint keeps of it."""

    @property
    def takes_structs(self) -> bool:
        """A record's value need not be made into JSON."""

    def is_keyed(self) -> bool:
        """Return whether it keeps only the last row of each key."""

    def make_keyed(self) -> None: ...

    def keyed_for(self, result: DataFrame, columns: RecordColumns, mode: str) -> RecordColumns:
        """Get ready for a stream in this output mode, and choose its key if the user has not."""

    def declare(self, schema: StructType) -> None:
        """Tell a stream's types to the output's readers, before its first batch."""

    def sink(self, run_name: str | None = None) -> Sink:
        """Call it once it is settled whether the output is keyed."""

    def for_sink(self, records: DataFrame, schema: StructType) -> DataFrame: ...


@dataclass(frozen=True, slots=True)
class TopicOutput(Output):
    target: Target

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def topic_names(self) -> Sequence[str]:
        return [self.name]

    @property
    def options(self) -> Options:
        return self.target.options

    @property
    def takes_structs(self) -> bool:
        return self.target.writer is not None

    def is_keyed(self) -> bool:
        return self.target.is_compacted()

    def make_keyed(self) -> None:
        self.target.make_table(required=True)

    def keyed_for(self, result: DataFrame, columns: RecordColumns, mode: str) -> RecordColumns:
        return keyed_by_group(result, columns, self.target, mode)

    def declare(self, schema: StructType) -> None:
        self.target.declare(schema)

    def sink(self, run_name: str | None = None) -> Sink:
        return TopicSink(self.target, run_name)

    def for_sink(self, records: DataFrame, schema: StructType) -> DataFrame:
        return records


@dataclass(slots=True)
class FolderOutput(Output):
    """Parquet files, or a Delta or Iceberg table."""

    spark: SparkSession
    destination: Destination
    upsert: bool = False
    accept_loss: bool = False

    @property
    def name(self) -> str:
        return self.destination.short_name

    @property
    def topic_names(self) -> Sequence[str]:
        return []

    @property
    def options(self) -> Options:
        return {}

    @property
    def takes_structs(self) -> bool:
        return True

    def is_keyed(self) -> bool:
        return self.upsert

    def make_keyed(self) -> None:
        self.upsert = True

    def keyed_for(self, result: DataFrame, columns: RecordColumns, mode: str) -> RecordColumns:
        """Whoever sums up a table counts every row, so a group must never have two."""
        if mode == "append":
            return columns
        grouping = grouping_of(result)
        if columns.key is None and grouping is not None:
            columns = replace(columns, key=grouping.default_key())
        names = columns.key_names(result)
        if grouping.drops_groups if grouping else mode == "complete":
            raise UsageError(
                "a stream cannot delete a row that the query drops later, as HAVING and LIMIT do: "
                "write all groups, and choose among them when you read"
            )
        if columns.key is None or (grouping and names is not None and not grouping.is_key(names)):
            raise UsageError(
                "the query changes rows that it has written, so they need a key: select all its "
                "grouping columns, and name only those as the key"
            )
        self.make_keyed()
        return columns

    def declare(self, schema: StructType) -> None:
        """Its types come with its rows."""

    def sink(self, run_name: str | None = None) -> Sink:
        return self.destination.sink(
            self.spark, run_name, upsert=self.upsert, accept_loss=self.accept_loss
        )

    def for_sink(self, records: DataFrame, schema: StructType) -> DataFrame:
        records = with_struct_values(records, schema)
        kind = records.schema["value"].dataType
        names = kind.names if isinstance(kind, StructType) else []
        fields = {name: functions.col("value")[name] for name in names}
        if self.upsert:
            records = records.withColumn("key", functions.col("key").cast("binary"))
            fields = as_changes(fields, functions.expr(KEY_AS_TEXT), functions.isnull("value"))
        return records.select(*(column.alias(name) for name, column in fields.items()))
