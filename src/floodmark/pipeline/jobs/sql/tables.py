"""A query over tables alone, with a checkpoint. It is computed again whenever they change.

The checkpoint keeps the last result. A batch is what differs from it, with a tombstone for each
key that has vanished.
"""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.positions import Positions
from floodmark.pipeline.checkpoint.snapshots import changes_between, newer_than, save_rows
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.jobs.sql.copies import as_copy, rejected_keys
from floodmark.pipeline.jobs.sql.job import Ranges, Readers, SqlJob, size_of, tables_at, whole_batch
from floodmark.pipeline.jobs.sql.plan import Plan
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.progress import Step
from floodmark.pipeline.sinks.output import Output, TopicOutput
from floodmark.pipeline.sinks.topic.columns import SOURCE_KEY, RecordColumns
from floodmark.pipeline.spark.filesystems import as_pattern
from floodmark.pipeline.spark.grouping import grouping_of
from floodmark.pipeline.topic import Topic

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class TablesQuery:
    sql: SqlJob
    query: Query
    readers: Readers
    output: Output
    columns: RecordColumns
    group: str

    @classmethod
    def checked(
        cls,
        sql: SqlJob,
        query: Query,
        readers: Readers,
        output: Output,
        columns: RecordColumns,
        group: str,
    ) -> Self:
        source = cls(sql, query, readers, output, columns, group)
        if isinstance(output, TopicOutput) and output.target.topic is None:
            # A wrong query must not leave a topic behind.
            source._records(source._ranges())
        output.make_keyed()
        return source

    @property
    def topics(self) -> Sequence[Topic]:
        return list({each.topic.name: each.topic for each in self.readers.values()}.values())

    def read_all(self) -> Batch:
        ranges = self._ranges()
        plan, columns, records = self._records(ranges)
        schema = columns.values(plan.result).schema
        return replace(
            whole_batch(plan, self.output.for_sink(records, schema), ranges), schema=schema
        )

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        positions = Positions(checkpoint, self.topics, self.group)
        plan = checkpoint.plan_of(first - 1) if first else {}
        # Other types can let in a record that was rejected, so all is then read as if it were new.
        last = plan["tables"] if plan.get("types") == self._given_types() else {}
        seen = {name: [range(*span) for span in spans] for name, spans in last.items()}
        for number in itertools.count(first):
            while (ranges := self._ranges()) == seen:
                if not self.sql.follow:
                    return
                self.sql.progress.step = Step("Waiting for changes")
                time.sleep(_POLL_SECONDS)
            yield self._batch(checkpoint, number, ranges, seen)
            checkpoint.forget(number - 1)
            checkpoint.discard(f"tables/result-{number - 1}")
            positions.publish(
                {
                    self.readers[name].topic.name: [each.stop for each in ranges[name]]
                    for name in ranges
                }
            )
            if not self.sql.follow:
                return
            seen = ranges

    def _given_types(self) -> list[str]:
        return [each.with_given_types(StructType()).json() for each in self.readers.values()]

    def _ranges(self) -> dict[str, list[range]]:
        return {name: reader.ranges() for name, reader in self.readers.items()}

    def _records(self, ranges: Ranges) -> tuple[Plan, RecordColumns, DataFrame]:
        plan, columns = self.sql.plan(self.query, tables_at(self.readers, ranges)), self.columns
        if columns.key is None:
            grouping = grouping_of(plan.result)
            if grouping is not None and grouping.default_key() is not None:
                columns = replace(columns, key=grouping.default_key())
            elif copy := as_copy(self.sql, plan, columns):
                plan, columns = copy
            else:
                raise UsageError(
                    "the result is a table, so give --key: the columns that tell its rows apart"
                )
        return plan, columns, columns.encode(plan.result, compacted=True)

    def _batch(self, checkpoint: Checkpoint, number: int, ranges: Ranges, seen: Ranges) -> Batch:
        plan, columns, records = self._records(ranges)
        self.sql.progress.step = Step("Running the query", size_of(ranges))
        result, earlier = records.where("value IS NOT NULL"), None
        if number:
            folder = checkpoint.folder / f"tables/result-{number - 1}"
            earlier = self.sql.spark.read.parquet(as_pattern(folder.address))
            if self.sql.rejects is not None and SOURCE_KEY in plan.result.columns:
                result = result.unionByName(earlier.join(rejected_keys(plan), "key", "semi"))
        result = save_rows(result, checkpoint.folder / f"tables/result-{number}")
        _check_unique(result)
        if earlier is not None:
            result = changes_between(earlier, result, ["value"])
        # A bad record is told of once, not each time that its table is read.
        read = {
            each.name: newer_than(each.records, seen.get(each.name, ())) for each in plan.tables
        }
        spans: Mapping[str, object] = {
            name: [(s.start, s.stop) for s in ranges[name]] for name in ranges
        }
        schema = columns.values(plan.result).schema
        return replace(
            plan.batch(self.output.for_sink(result, schema), read),
            schema=schema,
            plan={"tables": spans, "types": self._given_types()},
        )


def _check_unique(records: DataFrame) -> None:
    repeated = records.groupBy("key").count().where("count > 1")
    for key, count in repeated.select(functions.col("key").cast("string"), "count").take(1):
        raise FloodmarkError(
            f"{count:,} rows of the result have the key {key}, and a table would keep only one of "
            "them: give --key the columns that tell its rows apart"
        )
