"""A topic as a sink: one transaction for each batch, tried again until its outcome is known.

It takes the columns that `columns.py` makes. Staging packs them into record batches on the
executors, and committing sends those. So the user's own work is done before a transaction opens.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from floodmark.client.errors import BrokerError
from floodmark.client.group_offsets import SINK_PREFIX
from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.sink import Sink, Staged
from floodmark.pipeline.sinks.topic.markers import (
    GroupMarker,
    Marker,
    TopicMarker,
    create_commits_topic,
    markers_of,
)
from floodmark.pipeline.sinks.topic.packed import ATTEMPTS, PackedBatch
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sinks.topic.transaction import (
    TIMEOUT_WHILE_ENDING,
    Transactions,
    taken_over,
)
from floodmark.pipeline.spark.errors import SPARK_ERRORS, is_retriable, root_cause
from floodmark.pipeline.topic import Topic


class TopicSink(Sink):
    _transactions: Transactions
    _marker: Marker

    def __init__(self, target: Target, run_name: str | None = None) -> None:
        """Without a checkpoint, a run aborts what a killed one of the same name left open."""
        self._target, self._run_name = target, run_name
        self._may_have_arrived = False

    def __str__(self) -> str:
        return f"topic {self._target.name}"

    def identity(self) -> Identity:
        name, topic = self._target.name, self._target.topic
        return Identity({"output": name}, {name: topic.id if topic else None})

    def has_job_at(self, folder: Location, identity: Identity) -> bool:
        if (topic := self._target.topic) is None:
            return False
        # Version 1 made a job's id from these, and its marker lasts for a week.
        old_id = short_hash(
            json.dumps([folder.address, topic.name, identity.topics], sort_keys=True)
        )
        with _write_errors(self):
            markers = markers_of(topic).values()
            return any(
                each["batches"] for each in markers if each["checkpoint"] == folder.address
            ) or bool(GroupMarker(topic, SINK_PREFIX + old_id).read())

    def create(self) -> None:
        self._target.create()

    def open(self, checkpoint: Checkpoint) -> int | None:
        topic = self._target.create()
        self._marker = TopicMarker(topic, checkpoint.id, checkpoint.folder.address)
        with _write_errors(self):
            create_commits_topic(topic)
            self._take_over(checkpoint.id)
            found = [self._marker.read()]
            if checkpoint.version == 1:
                found.append(GroupMarker(topic, SINK_PREFIX + checkpoint.id).read())
        return max((each for each in found if each is not None), default=None)

    def mark(self, batches: int) -> None:
        with _write_errors(self):
            self._commit_marker(batches)

    @contextmanager
    def open_once(self) -> Iterator[None]:
        run_id = uuid.uuid4().hex
        self._marker = marker = GroupMarker(self._target.create(), SINK_PREFIX + run_id)
        with _write_errors(self):
            self._take_over(short_hash(self._run_name) if self._run_name else run_id)
        try:
            yield
        except BaseException as error:
            if self._may_have_arrived:
                error.add_note(f"{self} has all of the rows, or none: look before you run again")
            raise
        marker.delete()

    @contextmanager
    def stage(self, batch: Batch) -> Iterator[Staged]:
        packed: list[PackedBatch] = []
        with _write_errors(self), ExitStack() as held:

            def include(topic: Topic, records: Batch) -> None:
                packed.append(held.enter_context(closing(PackedBatch(topic, records))))
                packed[-1].pack()

            if (writer := self._target.writer) is not None:
                batch = replace(batch, rows=writer.encode(batch.rows, batch.schema))
            include(self._target.create(), batch)
            yield Staged(partial(self._commit_or_abort, packed), include=include)

    def _commit_or_abort(self, packed: list[PackedBatch], number: int) -> int:
        self._may_have_arrived = False
        try:
            return self._commit(packed, number)
        except BaseException:
            with suppress(FloodmarkError, BrokerError):
                self._transactions.abort(TIMEOUT_WHILE_ENDING)
            raise

    def _take_over(self, job_id: str) -> None:
        self._transactions = Transactions(self._target.create(), SINK_PREFIX + job_id)
        self._transactions.take_over()

    def _commit(self, packed: list[PackedBatch], number: int) -> int:
        rows, attempts = 0, 0
        while True:
            attempts += 1
            try:
                rows, *_ = [each.send(self._transactions) for each in packed]
                self._commit_marker(number + 1)
                return rows
            except (BrokerError, *SPARK_ERRORS) as error:
                if not isinstance(error, BrokerError) and not is_retriable(error):
                    raise
                if self._has_arrived(number):
                    return rows
                if attempts == ATTEMPTS:
                    raise
            for each in packed:
                each.pack()

    def _commit_marker(self, batches: int) -> None:
        self._marker.write(self._transactions, batches)
        self._may_have_arrived = True
        self._transactions.commit()
        self._transactions.finish()

    def _has_arrived(self, number: int) -> bool:
        """End a transaction that failed, and get ready for another if it did not commit."""
        transactions = self._transactions
        has_timed_out = transactions.has_timed_out()
        transactions.abort()
        batches = self._marker.read() or 0
        if batches == number + 1 and self._may_have_arrived:
            return True
        if batches != number:
            raise taken_over(transactions.topic)
        self._may_have_arrived = False
        if has_timed_out and transactions.timeout_is_longest:
            raise FloodmarkError(
                f"a batch takes longer to send to {self} than a transaction may last "
                f"({transactions.timeout_ms / 1000:.0f} s): send less at a time. Below 15 minutes, "
                "the limit is the brokers' transaction.max.timeout.ms"
            )
        if has_timed_out:
            transactions.lengthen_timeout()
        return False


@contextmanager
def _write_errors(sink: TopicSink) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        raise FloodmarkError(f"cannot write to {sink}: {error}") from error
    except SPARK_ERRORS as error:
        raise FloodmarkError(f"cannot write to {sink}: {root_cause(error)}") from error
