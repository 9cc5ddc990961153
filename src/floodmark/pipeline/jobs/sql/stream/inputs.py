"""A streaming query's streams and tables, and the setup that each batch needs of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import DataFrame

from floodmark.pipeline.checkpoint.streaming import Subscription
from floodmark.pipeline.jobs.sql.job import Ranges, Readers, SqlJob, tables_at
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.jobs.sql.stream.setups import Setup, Setups
from floodmark.pipeline.schema.usage import where_used
from floodmark.pipeline.sources.topic.reader import TopicReader, View


@dataclass(frozen=True, slots=True)
class Inputs:
    sql: SqlJob
    query: Query
    readers: Readers

    @property
    def streams(self) -> dict[str, TopicReader]:
        return {name: each for name, each in self.readers.items() if each.view is not View.LATEST}

    @property
    def tables(self) -> dict[str, TopicReader]:
        return {name: each for name, each in self.readers.items() if each.view is View.LATEST}

    def changed(self, **changes: Any) -> Self:
        readers = {name: replace(each, **changes) for name, each in self.readers.items()}
        return replace(self, readers=readers)

    def subscriptions(self, *, accept_loss: bool) -> list[Subscription]:
        by_topic = {each.topic.name: each for each in self.streams.values()}
        return [
            Subscription(
                each.topic, accept_loss, [span.start for span in each.ranges() if each.start]
            )
            for each in by_topic.values()
        ]

    def first_setup(self) -> Setup:
        tables = tables_at(
            self.readers, {name: each.ranges() for name, each in self.readers.items()}
        )
        return Setup({each.name: each.schema for each in tables}, {})

    def plan(self, setup: Setup, setups: Setups | None) -> Plan:
        """Without `setups` the plan is only for checking, and reads the tables' topics."""
        # Two views of one topic share a stream, so that a batch ends at one place in it.
        by_topic = {each.topic.name: each.stream() for each in self.streams.values()}
        records = {name: by_topic[each.topic.name] for name, each in self.streams.items()}
        for name, reader in self.tables.items():
            records[name] = (
                setups.records(setup.snapshots[name]) if setups else reader.records(reader.ranges())
            )
        tables = [
            Table(name, each, setup.schemas[name], records[name])
            for name, each in self.readers.items()
        ]
        return self.sql.plan(self.query, tables)

    def stream_records(self, ranges: Ranges) -> dict[str, DataFrame]:
        """Return a batch's records of each stream that has any. The ranges are by topic."""
        return {
            name: reader.records(ranges[reader.topic.name])
            for name, reader in self.streams.items()
            if any(ranges[reader.topic.name])
        }

    def with_given_types(self, setup: Setup) -> Setup:
        schemas = {
            name: self.readers[name].with_given_types(each) for name, each in setup.schemas.items()
        }
        return replace(setup, schemas=schemas)

    def with_current_tables(self, setup: Setup, setups: Setups) -> Setup:
        snapshots = dict(setup.snapshots)
        for name, reader in self.tables.items():
            ranges = reader.ranges()
            if name not in snapshots or list(snapshots[name].ranges) != ranges:
                snapshots[name] = setups.take_snapshot(reader, ranges)
        return replace(setup, snapshots=snapshots)


def with_grown_types(setup: Setup, plan: Plan, records: Mapping[str, DataFrame]) -> Setup:
    schemas = dict(setup.schemas)
    for table in (each for each in plan.tables if each.name in records):
        known = schemas[table.name]
        grown = table.reader.find_schema(records[table.name], known).schema
        schemas[table.name] = where_used(known, grown, table.usage)
    return replace(setup, schemas=schemas)
