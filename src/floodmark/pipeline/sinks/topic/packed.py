"""The driver's side of the sink's two stages: packing rows, and sending them."""

import time
from contextlib import ExitStack

from pyspark.sql import DataFrame, functions

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.schema.store import store_schema
from floodmark.pipeline.sinks.topic.columns import for_packing
from floodmark.pipeline.sinks.topic.packing import PACKED, Packer
from floodmark.pipeline.sinks.topic.sending import SENT, Sender
from floodmark.pipeline.sinks.topic.transaction import (
    TIMEOUT,
    Transactions,
)
from floodmark.pipeline.spark.errors import SPARK_ERRORS, is_retriable
from floodmark.pipeline.spark.plans import materialized, parallelism
from floodmark.pipeline.spark.shipping import map_in_arrow
from floodmark.pipeline.topic import Topic

ATTEMPTS = 5


class PackedBatch:
    def __init__(self, topic: Topic, batch: Batch) -> None:
        self._topic, self._batch, self._held = topic, batch, ExitStack()

    def close(self) -> None:
        self._held.close()

    def pack(self) -> None:
        """Store record batches in order, all of a partition's in one task.

        They are cut off from how they were computed, so Spark can never hand a sender other rows
        than before. If an executor is lost, so are they, and the next attempt packs them again.
        """
        self.close()
        self._partitions = self._topic.partitions()
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                self._packed = self._held.enter_context(materialized(self._record_batches()))
                return
            except SPARK_ERRORS as error:
                if not attempts_left or not is_retriable(error):
                    raise

    def send(self, transactions: Transactions) -> int:
        topic, expected = self._topic, self._batch.expected_rows
        transactions.add_partitions(topic.name, self._partitions)
        sender = Sender(topic.servers, topic.name, transactions.producer, TIMEOUT)
        rows: int = sum(task.rows for task in map_in_arrow(self._packed, sender, SENT).collect())
        if expected not in (None, rows):
            raise FloodmarkError(
                f"the source changed while it was read: {expected:,} rows, then {rows:,}"
            )
        topic.check_unchanged()
        if self._batch.schema is not None:
            store_schema(topic, self._batch.schema)
        return rows

    def _record_batches(self) -> DataFrame:
        records, topic = self._batch.rows, self._topic
        retention_ms = topic.retention_ms() if "timestamp" in records.columns else None
        now_ms = time.time_ns() // 1_000_000
        packer = Packer(self._partitions, topic.max_batch_bytes(), now_ms, retention_ms)
        senders = min(self._partitions, parallelism(records.sparkSession))
        return (
            map_in_arrow(for_packing(records), packer, PACKED)
            .repartitionById(senders, functions.col("partition"))
            .sortWithinPartitions("rank", "task", "number")
            .select("partition", "batch")
        )
