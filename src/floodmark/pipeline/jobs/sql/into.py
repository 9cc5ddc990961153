"""A query whose rows go to an output: once, again whenever its tables change, or as a stream."""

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
from floodmark.pipeline.sinks.output import Output, TopicOutput
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sources.topic.reader import View


@dataclass(frozen=True, slots=True)
class SqlInto:
    sql: SqlJob
    output: Output
    columns: RecordColumns
    output_mode: str | None = None
    group: str | None = None
    accept_loss: bool = False

    def run(self) -> None:
        sql = self.sql
        sql.check_rejects_apart(self.output.topic_names)
        query, readers = sql.parse()
        if sql.checkpoint is None:
            return self._run_once(query, readers)
        self._check_topics(readers)
        held_back, group = first_held_back(readers), self.group or default_group(self.output.name)
        job = sql.job(
            sql.spark, sql.progress, sql.servers, self.output.sink(), self._options(readers)
        )
        if all(each.view is View.LATEST for each in readers.values()):
            # Its values stay JSON until the sink, since it compares them with the last result's.
            source = TablesQuery.checked(sql, query, readers, self.output, self.columns, group)
            replace(job, sink=self.output.sink()).run(source)
        else:
            options = self.output_mode, group, self.accept_loss
            SqlStream(Inputs(sql, query, readers), self.output, self._for_sink, *options).run(job)
        sql.progress.held_back = held_back
        return None

    @property
    def _for_sink(self) -> RecordColumns:
        return replace(self.columns, as_struct=self.output.takes_structs)

    def _run_once(self, query: Query, readers: Readers) -> None:
        sql, output = self.sql, self.output
        if held_back := first_held_back(readers):
            raise FloodmarkError(held_back)
        ranges = {name: reader.ranges() for name, reader in readers.items()}
        plan, columns = sql.plan(query, tables_at(readers, ranges)), self._for_sink
        warn_of_plain_joins(plan)
        target = output.target if isinstance(output, TopicOutput) else None
        if target and (copy := None if query.syntax.joins else as_copy(sql, plan, columns)):
            plan, columns = copy
            target.make_table(required=False)
            records = columns.encode(plan.result, compacted=target.is_compacted())
            if target.topic is not None and target.is_compacted():
                records = with_deletions(records, plan, ranges, target.topic)
        else:
            records = columns.encode(plan.result, compacted=output.is_keyed())
        schema = columns.values(plan.result).schema
        batch = replace(whole_batch(plan, output.for_sink(records, schema), ranges), schema=schema)
        sink = output.sink(f"{output.name} {query.text}")
        sql.job(sql.spark, sql.progress, sql.servers, sink, {}).run_once(batch)

    def _check_topics(self, readers: Readers) -> None:
        if not readers:
            raise UsageError("the query reads no topic, so it has no use for --checkpoint")
        if any(each.topic.name in self.output.topic_names for each in readers.values()):
            raise UsageError(
                f"the query reads topic {self.output.name}, so as a stream it would read its own "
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
            **self.output.options,
        }
