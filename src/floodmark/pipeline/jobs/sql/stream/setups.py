"""What a streaming query is built with, and which of its batches ran with what.

A running query cannot change its types, or the tables in which it looks keys up. So it is started
again when they change, and `setups/N` records the new ones, which hold from batch N on. A table's
records are copied into the checkpoint, so that a replay sees them whatever compaction has done.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructField, StructType

from floodmark.pipeline.checkpoint.snapshots import changes_between, newer_than, save_rows
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.identifiers import new_id, short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.schema.types import from_version_1, is_inferred
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.spark.filesystems import as_pattern

_SETTLED = "setups/settled.json"


class Snapshot(NamedTuple):
    id: str
    ranges: tuple[range, ...]


@dataclass(frozen=True, slots=True)
class Setup:
    """Both are by the names of the query's tables."""

    schemas: Mapping[str, StructType]
    snapshots: Mapping[str, Snapshot]

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        snapshots = {
            name: Snapshot(id_, tuple(range(*span) for span in spans))
            for name, (id_, spans) in saved["snapshots"].items()
        }
        return cls(
            {name: StructType.fromJson(each) for name, each in saved["schemas"].items()}, snapshots
        )

    def to_json(self) -> dict[str, object]:
        return {
            "schemas": {name: each.jsonValue() for name, each in self.schemas.items()},
            "snapshots": {
                name: [each.id, [(span.start, span.stop) for span in each.ranges]]
                for name, each in self.snapshots.items()
            },
        }


class Period(NamedTuple):
    """Batches in a row that ran with one setup."""

    first_batch: int
    setup: Setup
    last_plan: str
    """Spark's plan of the last of them."""


@dataclass(frozen=True, slots=True)
class Setups:
    spark: SparkSession
    checkpoint: Checkpoint

    def of_batch(self, batch: int) -> Setup | None:
        if numbers := [each for each in self._numbers() if each <= batch]:
            return Setup.from_json(self.checkpoint.load(f"setups/{numbers[-1]}"))
        return None

    def migrate(self) -> None:
        """Version 1 kept only the last types."""
        if not self._numbers() and (kept := self.checkpoint.load("schemas.json")):
            schemas = {name: from_version_1(StructType.fromJson(kept[name])) for name in kept}
            self.checkpoint.save("setups/0", Setup(schemas, {}).to_json())

    def is_settled(self, batch: int) -> bool:
        """Return whether the batch has been given its tables, and so keeps them on a replay."""
        return self.checkpoint.load(_SETTLED).get("batch") == batch

    def settle(self, batch: int, setup: Setup) -> None:
        self.save(batch, setup)
        if setup.snapshots and not self.is_settled(batch):
            self.checkpoint.save(_SETTLED, {"batch": batch})

    def unsettle(self) -> None:
        self.checkpoint.discard(_SETTLED)

    def forget_chosen_types(self, batch: int) -> None:
        """Types that were given for a batch that then failed must not outlast their flag."""
        before, setup = self.of_batch(batch - 1), self.of_batch(batch)
        if before is not None and setup is not None and _chosen(before) != _chosen(setup):
            self.save(batch, replace(setup, schemas=before.schemas))

    def periods_before(self, batch: int) -> list[Period]:
        numbers = [each for each in self._numbers() if each < batch]
        saved = [self.checkpoint.load(f"setups/{each}") for each in numbers]
        plans = [
            *(each["plan_before"] for each in saved[1:]),
            *([self.checkpoint.plan_text(batch - 1)] if batch else []),
        ]
        return list(map(Period, numbers, map(Setup.from_json, saved), plans))

    def take_snapshot(self, reader: TopicReader, ranges: list[range]) -> Snapshot:
        snapshot = Snapshot(new_id(), tuple(ranges))
        save_rows(reader.records(ranges), self.checkpoint.folder / f"tables/{snapshot.id}")
        return snapshot

    def new_records(self, batch: int, setup: Setup) -> dict[str, DataFrame]:
        """Return the records of each table that no earlier batch has seen, and so counted."""
        before = self.of_batch(batch - 1)
        earlier = before.snapshots if before else {}
        return {
            name: newer_than(self.records(snapshot), earlier[name].ranges if earlier else ())
            for name, snapshot in setup.snapshots.items()
            if snapshot != earlier.get(name)
        }

    def records(self, snapshot: Snapshot) -> DataFrame:
        folder = self.checkpoint.folder / f"tables/{snapshot.id}"
        return self.spark.read.parquet(as_pattern(folder.address))

    def records_as_of(self, table: str, batch: int) -> DataFrame:
        """Put an older snapshot together again, from the changes up to it."""
        folder = self._changes(table)
        paths = [(folder / name).address for name in folder.names() if int(name) <= batch]
        changes = self.spark.read.parquet(*map(as_pattern, paths))
        record = functions.struct(*(name for name in changes.columns if name != "batch"))
        last = changes.groupBy("key").agg(functions.max_by(record, "batch").alias("last"))
        return last.select("last.*").where("value IS NOT NULL")

    def save(self, batch: int, setup: Setup) -> None:
        if setup == self.of_batch(batch):
            return
        checkpoint, before = self.checkpoint, self.of_batch(batch - 1)
        # Only a query with state may ever need its past again. The first batch has yet to show.
        needs_past = batch == 0 or (checkpoint.log / "state").exists()
        for table, snapshot in setup.snapshots.items() if needs_past else ():
            changes = self.records(snapshot)
            if before is not None:
                old = self.records(before.snapshots[table])
                changes = changes_between(old, changes, ["partition", "offset", "value"])
            save_rows(
                changes.withColumn("batch", functions.lit(batch)), self._changes(table) / str(batch)
            )
        plan_before = checkpoint.plan_text(batch - 1) if batch else None
        checkpoint.save(f"setups/{batch}", setup.to_json() | {"plan_before": plan_before})

        kept = {each.id for one in (before, setup) if one for each in one.snapshots.values()}
        for name in set((checkpoint.folder / "tables").names()) - kept:
            checkpoint.discard(f"tables/{name}")
        for number in () if needs_past else self._numbers()[:-2]:
            checkpoint.discard(f"setups/{number}")

    def _changes(self, table: str) -> Location:
        return self.checkpoint.folder / f"changes/{short_hash(table)}"

    def _numbers(self) -> list[int]:
        return sorted(map(int, filter(str.isdecimal, (self.checkpoint.folder / "setups").names())))


def _chosen(setup: Setup) -> list[StructField]:
    return [
        field for schema in setup.schemas.values() for field in schema if not is_inferred(field)
    ]
