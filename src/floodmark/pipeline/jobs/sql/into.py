"""A query whose rows go into a topic: once, again whenever its tables change, or as a stream."""

from dataclasses import dataclass, replace

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.checkpoint.store import Options
from floodmark.pipeline.jobs.common import TABLES
from floodmark.pipeline.jobs.sql.copies import as_copy, with_deletions
from floodmark.pipeline.jobs.sql.job import Readers, SqlJob, first_held_back, tables_at, whole_batch
from floodmark.pipeline.jobs.sql.joins import warn_of_plain_joins
from floodmark.pipeline.jobs.sql.query import Query, normal_form
from floodmark.pipeline.jobs.sql.stream.inputs import Inputs
from floodmark.pipeline.jobs.sql.stream.job import SqlStream
from floodmark.pipeline.jobs.sql.tables import TablesQuery
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.topic.reader import View


@dataclass(frozen=True, slots=True)
class SqlInto:
    sql: SqlJob
    target: Target
    columns: RecordColumns
    output_mode: str | None = None
    group: str | None = None
    accept_loss: bool = False

    def run(self) -> None:
        sql = self.sql
        sql.check_rejects_apart([self.target.name])
        query, readers = sql.parse()
        if sql.checkpoint is None:
            return self._run_once(query, readers)
        self._check_topics(readers)
        held_back, group = first_held_back(readers), self.group or default_group(self.target.name)
        job = sql.job(
            sql.spark, sql.progress, sql.servers, TopicSink(self.target), self._options(readers)
        )
        if all(each.view is View.LATEST for each in readers.values()):
            # Its values stay JSON until the sink, since it compares them with the last result's.
            job.run(TablesQuery.checked(sql, query, readers, self.target, self.columns, group))
        else:
            options = self.output_mode, group, self.accept_loss
            SqlStream(Inputs(sql, query, readers), self.target, self._for_sink, *options).run(job)
        sql.progress.held_back = held_back
        return None

    @property
    def _for_sink(self) -> RecordColumns:
        return replace(self.columns, as_struct=self.target.writer is not None)

    def _run_once(self, query: Query, readers: Readers) -> None:
        sql, target = self.sql, self.target
        if held_back := first_held_back(readers):
            raise FloodmarkError(held_back)
        ranges = {name: reader.ranges() for name, reader in readers.items()}
        plan, columns = sql.plan(query, tables_at(readers, ranges)), self._for_sink
        warn_of_plain_joins(plan)
        copy = None if query.syntax.joins else as_copy(sql, plan, columns)
        if copy is not None:
            plan, columns = copy
            target.make_table(required=False)
        records = columns.encode(plan.result, compacted=target.is_compacted())
        if copy is not None and target.topic is not None and target.is_compacted():
            records = with_deletions(records, plan, ranges, target.topic)
        batch = replace(
            whole_batch(plan, records, ranges), schema=columns.values(plan.result).schema
        )
        sink = TopicSink(target, f"{target.name} {query.text}")
        sql.job(sql.spark, sql.progress, sql.servers, sink, {}).run_once(batch)

    def _check_topics(self, readers: Readers) -> None:
        if not readers:
            raise UsageError("the query reads no topic, so it has no use for --checkpoint")
        if any(each.topic.name == self.target.name for each in readers.values()):
            raise UsageError(
                f"the query reads topic {self.target.name}, so as a stream it would read its own "
                "rows without end: name another topic for --into"
            )

    def _options(self, readers: Readers) -> Options:
        def spelled(choice: object) -> str | None:
            names = [choice] if isinstance(choice, str) else choice
            return ",".join(names) if isinstance(names, list | tuple) else None

        tables = (name for name, each in readers.items() if each.view is View.LATEST)
        return {
            "job": "sql",
            "query": normal_form(self.sql.spark, self.sql.text),
            **{
                role: spelled(getattr(self.columns, role))
                for role in ("key", "timestamp", "deleted")
            },
            TABLES: " ".join(sorted(tables)),
            **({"--from": self.sql.start} if self.sql.start else {}),
            **self.target.options,
        }
