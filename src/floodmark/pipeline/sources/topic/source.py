"""A topic as a source whose batches are ranges of offsets."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, Observation, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.positions import Positions
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import from_version_1
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.connector import MAX_RECORDS_IN_A_BATCH
from floodmark.pipeline.sources.topic.decoded import Decoded, counts_of
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.topic import Topic

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class TopicSource:
    reader: TopicReader
    progress: Progress
    group: str
    skip_bad: bool = False
    follow: bool = False
    accept_loss: bool = False
    written_changes: Callable[[], DataFrame | None] | None = None
    """For a table's history: the rows of the earlier batches."""
    as_rows: Callable[[Decoded], DataFrame] = Decoded.table

    @property
    def topics(self) -> Sequence[Topic]:
        return [self.reader.topic]

    def read_all(self) -> Batch:
        if held_back := offsets.held_back(self.reader.topic):
            raise FloodmarkError(held_back)
        ranges = self.reader.ranges()
        return self._batch(
            self._with_missed_deletions(self.reader.records(ranges), ranges, {}), ranges, {}
        )

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        reader = replace(self.reader, job_id=checkpoint.id)
        topic, positions = reader.topic, Positions(checkpoint, self.topics, self.group)
        last = checkpoint.plan_of(first - 1) if first else {}
        held_back = None if self.follow else offsets.held_back(topic)
        ends = last["ends"] if first else [span.start for span in reader.ranges()]
        ahead = offsets.unread(topic, ends, accept_loss=self.accept_loss)
        goal = None if self.follow else [span.stop for span in ahead]
        positions.resume(first - 1, {topic.name: ends})

        for number in itertools.count(first):
            planned_at = time.time()
            if not any(ahead := self._wait_for_records(ends, goal)):
                break
            ranges = self._next_ranges(checkpoint, number, ahead)
            records = reader.records(ranges)
            if last:
                records = self._with_missed_deletions(records, ranges, last)
            ends = [span.stop for span in ranges]
            positions.before_batch(number, {topic.name: ends})
            batch = self._batch(records, ranges, last)
            # A batch that was cut short leaves records behind that are older than it is.
            caught_up_at = planned_at if ranges == ahead else last.get("caught_up_at", 0)
            last = {**batch.plan, "caught_up_at": caught_up_at}
            yield replace(batch, plan=last)
            checkpoint.forget(number - 1)
            positions.publish({topic.name: ends})
        self.progress.held_back = held_back

    def _wait_for_records(self, ends: Sequence[int], goal: Sequence[int] | None) -> list[range]:
        """With a goal, return at once what lies before it."""
        while True:
            ahead = offsets.unread(self.reader.topic, ends, accept_loss=self.accept_loss)
            if goal is not None:
                return offsets.up_to(ahead, goal)
            if any(ahead):
                return ahead
            self.progress.step = Step("Waiting for records")
            time.sleep(_POLL_SECONDS)

    def _next_ranges(self, checkpoint: Checkpoint, number: int, ahead: list[range]) -> list[range]:
        if checkpoint.is_planned(number):
            # Its rejects may have reached their topic already, so it must be the same batch.
            return offsets.up_to(ahead, checkpoint.plan_of(number)["ends"])
        share = max(1, MAX_RECORDS_IN_A_BATCH // sum(map(bool, ahead)))
        return [span[:share] for span in ahead]

    def _with_missed_deletions(
        self, records: DataFrame, ranges: Sequence[range], last: dict[str, Any]
    ) -> DataFrame:
        """Compaction removes a tombstone in time. A job that was away for so long makes it anew."""
        topic = self.reader.topic
        if self.written_changes is None:
            return records
        away_ms = 1000 * (time.time() - last.get("caught_up_at", 0))
        if away_ms < int(topic.setting("delete.retention.ms")):
            return records
        if (written := self.written_changes()) is None:
            return records
        *_, key, partition, offset, deleted = written.columns
        live = written.selectExpr(
            f"{key} AS k", f"{partition} AS p", f"{offset} AS o", f"{deleted} AS d"
        )
        live = live.groupBy("k", "p").agg(functions.expr("max_by(d, o) AS d")).where("NOT d")
        held = self.reader.formats.with_keys(self.reader.records(topic.offsets()), decoded=True)
        held = held.selectExpr("key_text AS k")
        starts = ", ".join(f"{span.start}L" for span in ranges)
        missed = live.join(held, "k", "anti").selectExpr(
            "binary(k) AS key", "p AS partition", f"array({starts})[p] AS offset"
        )
        return records.unionByName(missed, allowMissingColumns=True)

    def _batch(self, records: DataFrame, ranges: Sequence[range], last: dict[str, Any]) -> Batch:
        size = sum(map(len, ranges))
        self.progress.step = Step("Finding the columns", size)
        earlier = StructType.fromJson(last["schema"]) if last else None
        if earlier is not None and "caught_up_at" not in last:
            earlier = from_version_1(earlier)
        found = self.reader.find_schema(records if size else None, earlier)
        decoded, observation = self.reader.decode(records, found), Observation()
        if self.reader.view is View.UPSERTS and not (self.skip_bad or found.all_fit):
            decoded = decoded.skipping_corrected()
        counted = decoded.observed(observation)
        return Batch(
            self.as_rows(counted.skipping_bad() if self.skip_bad else counted.failing_on_bad()),
            count=lambda: counts_of(observation.get),
            rejects=decoded.rejects,
            plan={"ends": [span.stop for span in ranges], "schema": found.schema.jsonValue()},
            records_to_read=size,
            defaults=self.reader.formats.values.defaults(),
        )
