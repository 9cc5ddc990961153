"""Runs the streaming query, and starts it again whenever a batch needs other types or tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame
from pyspark.sql.types import NullType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.spark_log import planned_ends
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity, Options, locked
from floodmark.pipeline.checkpoint.streaming import Stream, Subscription
from floodmark.pipeline.jobs.sql.job import SqlJob
from floodmark.pipeline.jobs.sql.joins import warn_of_plain_joins
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.jobs.sql.query import from_version_1
from floodmark.pipeline.jobs.sql.stream.inputs import Inputs, with_grown_types
from floodmark.pipeline.jobs.sql.stream.late import with_late_rows
from floodmark.pipeline.jobs.sql.stream.rebuild import changed_fields, is_rebuilt_for, rebuild
from floodmark.pipeline.jobs.sql.stream.setups import Setup, Setups
from floodmark.pipeline.progress import Step
from floodmark.pipeline.schema.types import contains
from floodmark.pipeline.sinks.output import Output
from floodmark.pipeline.sinks.rejects import FolderRejects
from floodmark.pipeline.sinks.topic.aggregates import has_table_keys, keys_option
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.spark.errors import is_state_mismatch, root_cause
from floodmark.pipeline.spark.plans import has_opaque_state, why_not_streamable

_POLL_SECONDS = 0.5


class _Restart(FloodmarkError):
    """The batch needs another setup than the running query has."""


class _Finished(FloodmarkError):
    """All that was there at the start has been read. Restarts could otherwise go on for ever."""


@dataclass(slots=True)
class SqlStream:
    inputs: Inputs
    output: Output
    columns: RecordColumns
    output_mode: str | None
    group: str
    accept_loss: bool
    _stream: Stream = field(init=False)
    _setups: Setups = field(init=False)
    _has_table_keys: bool = field(init=False)
    _goal: dict[str, list[int]] = field(init=False)

    @property
    def sql(self) -> SqlJob:
        return self.inputs.sql

    def run(self, job: Job) -> None:
        assert job.checkpoint is not None
        self.inputs = self.inputs.changed(
            options={"failOnDataLoss": json.dumps(not self.accept_loss)}
        )
        subscriptions = self.inputs.subscriptions(accept_loss=self.accept_loss)
        with locked(job.checkpoint):
            # The query is checked before anything is created.
            first = self._saved_setup(job, subscriptions) or self.inputs.first_setup()
            plan = self.inputs.plan(first, None)
            mode = _output_mode(plan.result, self.output_mode)
            warn_of_plain_joins(plan)
            self._has_table_keys = has_table_keys(job.checkpoint)
            if self._has_table_keys:
                self.columns = self.output.keyed_for(plan.result, self.columns, mode)
            self._records(plan)

            # Without --rejects a bad record stops the job, so only late ones get there.
            rejects = job.rejects or FolderRejects(job.checkpoint / "late")
            job = replace(
                job,
                options={**job.options, "output mode": mode, **keys_option(self._has_table_keys)},
                rejects=rejects,
                sink=self.output.sink(),
            )
            self._stream = Stream.resume(job, subscriptions, self.group, self._migrate)
            checkpoint = self._stream.loop.checkpoint
            self._setups = Setups(self.sql.spark, checkpoint)
            self.inputs = self.inputs.changed(job_id=checkpoint.id)
            self._goal = {s.topic.name: [r.stop for r in s.topic.offsets()] for s in subscriptions}
            if self._stream.loop.next_batch == checkpoint.next_batch():
                self._setups.forget_chosen_types(checkpoint.next_batch())
            while self._run_query(self._next_setup(first), mode):
                pass

    def _migrate(self, options: Options) -> Options:
        if (recorded := options.get("query")) is None:
            return options
        return {**options, "query": from_version_1(self.sql.spark, recorded, self.sql.text)}

    def _saved_setup(self, job: Job, subscriptions: Sequence[Subscription]) -> Setup | None:
        assert job.checkpoint is not None
        topics = {each.topic.name: each.topic.id for each in subscriptions}
        checkpoint = Checkpoint.find(job.checkpoint, Identity(job.options, topics, self._migrate))
        if checkpoint is None:
            return None
        setups = Setups(self.sql.spark, checkpoint)
        setups.migrate()
        saved = setups.of_batch(checkpoint.next_batch())
        return saved and self.inputs.with_given_types(saved)

    def _next_setup(self, first: Setup) -> Setup:
        loop = self._stream.loop
        batch = loop.checkpoint.next_batch()
        if (saved := self._setups.of_batch(batch)) is None:
            return self.inputs.with_current_tables(first, self._setups)
        # A batch that has arrived must leave the same state when it is run again.
        return saved if batch < loop.next_batch else self.inputs.with_given_types(saved)

    def _run_query(self, setup: Setup, mode: str) -> bool:
        """Return whether it must be started again."""
        stream, plan = self._stream, self.inputs.plan(setup, self._setups)
        if self._has_unreadable_state(plan):
            self._rebuild(plan, mode)
        records = self._records(plan)
        self.output.declare(self.columns.values(plan.result).schema)
        self.sql.progress.step = Step(f"Writing to {stream.loop.job.sink}")
        as_batch = partial(self._as_batch, setup, plan)
        query = stream.start(records, mode, available_now=not self.sql.follow, as_batch=as_batch)
        try:
            # A wait without end would not notice Ctrl-C.
            while not query.awaitTermination(_POLL_SECONDS):  # type: ignore[arg-type]
                pass
        except StreamingQueryException as error:
            if isinstance(stream.failure, _Restart | _Finished):
                return isinstance(stream.failure, _Restart)
            if stream.failure is None and is_state_mismatch(error):
                self._rebuild(plan, mode)
                return True
            if stream.failure is None:
                stream.check_offsets()
            raise stream.failure or FloodmarkError(root_cause(error)) from error
        finally:
            query.stop()
        return False

    def _records(self, plan: Plan) -> DataFrame:
        compacted = self._has_table_keys and self.output.is_keyed()
        records = self.columns.encode(plan.result, compacted=compacted)
        return self.output.for_sink(records, self.columns.values(plan.result).schema)

    def _has_unreadable_state(self, plan: Plan) -> bool:
        """Spark notices other types, unless an aggregate such as `median` keeps only bytes."""
        loop = self._stream.loop
        before = self._setups.of_batch(loop.next_batch - 1)
        if before is None or loop.checkpoint.next_batch() < loop.next_batch:
            return False
        return (
            any(changed_fields(before, table) for table in plan.tables)
            and not is_rebuilt_for(loop.checkpoint, loop.next_batch, plan)
            and has_opaque_state(plan.result)
        )

    def _rebuild(self, plan: Plan, mode: str) -> None:
        def replan(tables: Sequence[Table], skip_bad: bool) -> Plan:
            return Plan.of(self.sql.spark, self.inputs.query, tables, skip_bad=skip_bad)

        self.sql.progress.step = Step("Building the query's state anew, for other types")
        batch = self._stream.loop.next_batch
        try:
            rebuild(self._setups, batch, plan, mode, replan)
        except StreamingQueryException as error:
            failure = FloodmarkError(f"cannot build the query's state anew: {root_cause(error)}")
            failure.add_note(
                "the job has counted that record, so give --types a type that holds it"
            )
            raise failure from error

    def _as_batch(self, setup: Setup, plan: Plan, rows: DataFrame, number: int) -> Batch:
        checkpoint, setups = self._setups.checkpoint, self._setups
        ranges = {s.topic.name: s.ranges_of(checkpoint, number) for s in self._stream.subscriptions}
        read, wanted = self.inputs.stream_records(ranges), self.inputs.with_given_types(setup)
        if read and not setups.is_settled(number):
            # Spark has fixed the batch's offsets, so these tables have all that came before them.
            wanted = self.inputs.with_current_tables(wanted, setups)
        read |= setups.new_records(number, wanted)

        batch = plan.batch(rows, read)
        has_unknown_types = any(contains(each, NullType) for each in wanted.schemas.values())
        if batch.count().rejected or has_unknown_types:
            wanted = with_grown_types(wanted, plan, read)
        if wanted != setup and read and self._has_reached_goal(number - 1):
            raise _Finished
        setups.settle(number, wanted)
        if wanted != setup:
            raise _Restart
        return with_late_rows(batch, plan, read, self._stream.loop, number)

    def _has_reached_goal(self, batch: int) -> bool:
        if self.sql.follow or batch < 0:
            return False
        ends = {name: planned_ends(self._setups.checkpoint, batch, name) for name in self._goal}
        pairs = (zip_longest(ends[name], self._goal[name], fillvalue=0) for name in ends)
        return all(end >= goal for each in pairs for end, goal in each)


def _output_mode(result: DataFrame, wanted: str | None) -> str:
    """Choose the mode in which the fewest rows are written more than once."""
    problem = None
    for mode in [wanted] if wanted else ["append", "update", "complete"]:
        if (reason := why_not_streamable(result, mode)) is None:
            return str(mode)
        problem = problem or reason
    advice = (
        ". To look keys up in a topic, join latest(TOPIC)" if "join" in str(problem).lower() else ""
    )
    raise UsageError(
        f"Spark cannot run this query as a stream, as --checkpoint asks: {problem}{advice}"
    )
