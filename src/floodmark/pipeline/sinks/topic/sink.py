"""Writes one batch of rows in one transaction, and tries again until the outcome is known."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from pyspark import StorageLevel
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.admin.coordinators import Refused
from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.schema.store import store_schema
from floodmark.pipeline.sinks.topic.columns import for_packing
from floodmark.pipeline.sinks.topic.packing import PACKED, Packer
from floodmark.pipeline.sinks.topic.resuming import first_missing_batch, forget_answer
from floodmark.pipeline.sinks.topic.sending import SENT, Sender
from floodmark.pipeline.sinks.topic.transaction import PARTING_PATIENCE, PATIENCE, Transactions
from floodmark.pipeline.spark.errors import SPARK_ERRORS, is_retriable, root_cause
from floodmark.pipeline.spark.launch import ignoring_pandas_warning
from floodmark.pipeline.spark.shipping import shipped
from floodmark.pipeline.topic import Topic

ATTEMPTS = 5


class TopicSink:
    def __init__(self, topic: Topic, transactions: Transactions) -> None:
        self.topic = topic
        self.next_batch = 0
        self._in_doubt = False
        """The commit was asked for, and no answer has come."""
        self._transactions = transactions

    @classmethod
    def resume(cls, topic: Topic, checkpoint: Checkpoint) -> Self:
        name = f"floodmark-sink-{checkpoint.id}"
        transactions = Transactions(topic, name, name)
        sink = cls(topic, transactions)
        with _explained(topic):
            transactions.take_over()
            marker = transactions.marker()
            sink.next_batch = first_missing_batch(checkpoint, topic.name, marker)
            if marker is None:
                # From here on, a missing marker can only mean that it has expired.
                transactions.mark(sink.next_batch)
                transactions.commit()
                transactions.finish()
                forget_answer(checkpoint)
        return sink

    @classmethod
    @contextmanager
    def once(cls, topic: Topic, job_id: str | None = None) -> Iterator[Self]:
        """For a single batch. A run aborts what a killed one with the same `job_id` left open."""
        run_id = uuid.uuid4().hex
        transactions = Transactions(
            topic, f"floodmark-sink-{job_id or run_id}", f"floodmark-sink-{run_id}"
        )
        with _explained(topic):
            transactions.take_over()
        sink = cls(topic, transactions)
        try:
            yield sink
        except BaseException as error:
            if sink._in_doubt or sink.next_batch:
                error.add_note(
                    f"topic {topic.name} has all of the rows, or none: look before you run again"
                )
            raise
        transactions.forget()

    def write(
        self, records: DataFrame, schema: StructType | None, expected_rows: int | None = None
    ) -> int:
        """Write batch `next_batch`, and return its row count."""
        with _explained(self.topic):
            try:
                rows = self._write(records, schema, expected_rows)
            except BaseException:
                with suppress(FloodmarkError, Refused):
                    self._transactions.settle(PARTING_PATIENCE)
                raise
        self.next_batch += 1
        return rows

    def _write(self, records: DataFrame, schema: StructType | None, expected: int | None) -> int:
        transactions, rows = self._transactions, 0
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                rows = self._send(records)
                if expected not in (None, rows):
                    raise FloodmarkError(
                        f"the source changed while it was read: {expected:,} rows, then {rows:,}"
                    )
                self.topic.check_unchanged()
                if schema is not None:
                    store_schema(self.topic, schema)
                transactions.mark(self.next_batch + 1)
                self._in_doubt = True
                transactions.commit()
                transactions.finish()
                break
            except (Refused, *SPARK_ERRORS) as error:
                if not isinstance(error, Refused) and not is_retriable(error):
                    raise
                transactions.settle()
                if transactions.marker() == self.next_batch + 1:
                    break
                self._in_doubt = False
                if not attempts_left:
                    raise
        self._in_doubt = False
        return rows

    def _send(self, records: DataFrame) -> int:
        topic = self.topic
        partitions = topic.partitions()
        with self._packed(records, partitions) as batches:
            self._transactions.open(partitions)
            sender = Sender(topic.servers, topic.name, self._transactions.producer, PATIENCE)
            sent = _in_tasks(batches, sender, SENT).collect()
        return sum(task.rows for task in sent)

    @contextmanager
    def _packed(self, records: DataFrame, partitions: int) -> Iterator[DataFrame]:
        """Yield record batches in order, all of a partition's in one task.

        They are stored, and cut off from how they were computed. So the user's own work is done
        before the transaction opens, and Spark can never hand a sender other rows than before.
        """
        spark = records.sparkSession
        packer = Packer(partitions, self.topic.max_batch_bytes(), time.time_ns() // 1_000_000)
        senders = min(partitions, spark.sparkContext.defaultParallelism)
        batches = (
            _in_tasks(for_packing(records), packer, PACKED)
            .repartitionById(senders, functions.col("partition"))
            .sortWithinPartitions("rank", "task", "number")
            .select("partition", "batch")
            .localCheckpoint(eager=True, storageLevel=StorageLevel.DISK_ONLY)
        )
        try:
            yield batches
        finally:
            with suppress(*SPARK_ERRORS):
                batches._jdf.queryExecution().analyzed().rdd().unpersist(False)


def _in_tasks(
    table: DataFrame, stage: Callable[[Iterable[Any]], Iterator[Any]], columns: str
) -> DataFrame:
    with ignoring_pandas_warning():
        return table.mapInArrow(shipped(table.sparkSession, stage), columns)


@contextmanager
def _explained(topic: Topic) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise FloodmarkError(f"cannot write to topic {topic.name}: {refusal}") from refusal
    except SPARK_ERRORS as error:
        raise FloodmarkError(f"cannot write to topic {topic.name}: {root_cause(error)}") from error
