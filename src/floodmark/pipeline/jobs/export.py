"""A topic to Parquet."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, Observation, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.checkpoint.store import START_OVER, Checkpoint
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.formats.json.inference import readable
from floodmark.pipeline.identifiers import new_id, short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import listed, named, parse_schema
from floodmark.pipeline.sinks.folder import OutputFolder, count_files
from floodmark.pipeline.sinks.rejects import Rejects
from floodmark.pipeline.sources.files.listing import HIDDEN_PREFIXES
from floodmark.pipeline.sources.topic import offsets as positions
from floodmark.pipeline.sources.topic import rows as topic_rows
from floodmark.pipeline.sources.topic.connector import MAX_RECORDS_IN_A_BATCH, read_ranges
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.topic import Topic

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class ExportJob:
    topic: Topic
    folder: str
    schema: str | None = None
    partition_by: Sequence[str] = ()
    rejects: str | None = None
    checkpoint: str | None = None
    follow: bool = False
    group: str | None = None
    accept_loss: bool = False

    def run(self, spark: SparkSession, progress: Progress) -> None:
        with spark_errors(f"cannot export topic {self.topic.name}"):
            folder = Location.of(spark, self.folder)
            self._check_visible(folder)
            if self.checkpoint is None:
                self._run_once(spark, folder, progress)
                return
            facts = {
                "job": "export",
                "output": folder.address,
                "--schema": self.schema,
                "--partition-by": ",".join(self.partition_by) or None,
            }
            checkpoint = Checkpoint.open(Location.of(spark, self.checkpoint), facts, [self.topic])
            with checkpoint.locked():
                self._resume(spark, OutputFolder(folder, checkpoint.id), checkpoint, progress)

    def _check_visible(self, folder: Location) -> None:
        """Readers of the folder must find all of the rows there, and nothing else."""
        for name in self.partition_by:
            if name.startswith(HIDDEN_PREFIXES):
                raise UsageError(
                    f"--partition-by {name!r}: readers pass over a folder whose name begins with "
                    ". or _; rename the column with sql first"
                )
        if self.rejects and Location.of(folder.spark, self.rejects).is_within(folder):
            raise UsageError(f"--rejects {self.rejects} would be read as part of {folder}")
        if self.checkpoint:
            place = Location.of(folder.spark, self.checkpoint)
            below = place.address.removeprefix(f"{folder.address}/")
            if place.is_within(folder) and not below.startswith(HIDDEN_PREFIXES):
                raise UsageError(
                    f"--checkpoint {self.checkpoint} would be read as part of {folder}: "
                    f"name a folder elsewhere, or {folder / '_checkpoint'}"
                )

    def _run_once(self, spark: SparkSession, folder: Location, progress: Progress) -> None:
        # By this id, a run clears away what a killed one has left.
        output = OutputFolder(folder, short_hash(folder.address))
        output.retract_unfinished()
        output.check_empty()
        if blockage := positions.blockage(self.topic):
            raise FloodmarkError(blockage)
        ranges = self.topic.offsets()
        schema = self._first_schema(spark, ranges, progress)
        rejects = Rejects.at(spark, self.rejects, new_id())
        with self._staged(output, ranges, schema, rejects, 0, progress) as (staged, tally):
            output.publish_whole(staged)
        progress.counts += tally

    def _resume(
        self, spark: SparkSession, output: OutputFolder, checkpoint: Checkpoint, progress: Progress
    ) -> None:
        batch = checkpoint.next_batch()
        done: dict[str, Any] = checkpoint.plan_of(batch - 1) if batch else {"ends": [], "files": 0}
        files = self._reconcile(output, checkpoint, batch, done["files"])
        rejects = Rejects.at(spark, self.rejects, checkpoint.id)
        if rejects is not None:
            rejects.retract(batch)
        # Readers take the columns from one of the files, so all files must have the same.
        schema = StructType.fromJson(done["schema"]) if batch else None
        group = self.group or positions.default_group(output.folder.name)
        ends: list[int] = done["ends"]
        if ends:
            positions.publish(self.topic, group, ends)

        blockage = None if self.follow else positions.blockage(self.topic)
        goal = [span.stop for span in self.topic.offsets()]
        while True:
            ahead = positions.unread(self.topic, ends, accept_loss=self.accept_loss)
            if not self.follow:
                stops = [*goal, *[0] * len(ahead)]
                ahead = [
                    range(span.start, max(span.start, stop))
                    for span, stop in zip(ahead, stops, strict=False)
                ]
            if not any(ahead):
                if not self.follow:
                    break
                progress.step = Step("Waiting for records")
                time.sleep(_POLL_SECONDS)
                continue

            schema = schema or self._first_schema(spark, ahead, progress)
            share = max(1, MAX_RECORDS_IN_A_BATCH // sum(map(bool, ahead)))
            ranges = [span[:share] for span in ahead]
            ends = [span.stop for span in ranges]
            with self._staged(output, ranges, schema, rejects, batch, progress) as (staged, tally):
                files += count_files(staged) if tally.written else 0
                checkpoint.plan(batch, {"ends": ends, "files": files, "schema": schema.jsonValue()})
                if tally.written:
                    output.publish(staged, batch)
            checkpoint.commit(batch)
            checkpoint.forget(batch - 1)
            progress.counts += tally
            positions.publish(self.topic, group, ends)
            batch += 1
        progress.blockage = blockage

    def _reconcile(
        self, output: OutputFolder, checkpoint: Checkpoint, batch: int, files: int
    ) -> int:
        """Take back the batch that was under way, and return how many files the folder has."""
        batches = [number for number, _ in output.own_files()]
        if max(batches, default=-1) >= batch + checkpoint.is_planned(batch):
            raise FloodmarkError(
                f"{output.folder} holds files that checkpoint {checkpoint} does not know of: "
                f"it was deleted, or is an old copy, and rows would come twice. {START_OVER}"
            )
        found = sum(number < batch for number in batches)
        if found < files:
            loss = (
                f"{output.folder} has lost {files - found:,} of the {files:,} files exported to it"
            )
            if not self.accept_loss:
                raise FloodmarkError(f"{loss}. Put them back, or pass --accept-data-loss")
            warn(loss)
        output.retract(batch)
        if not batch and count_files(output.folder):
            output.check_empty()
        return found

    def _first_schema(
        self, spark: SparkSession, ranges: Sequence[range], progress: Progress
    ) -> StructType:
        progress.step = Step("Finding the columns", sum(map(len, ranges)))
        schema = parse_schema(self.schema) or topic_rows.find_schema(spark, self.topic, ranges)
        if unknown := [name for name in self.partition_by if name not in schema.names]:
            raise UsageError(
                f"--partition-by {unknown[0]!r} is not among the columns {listed(schema.names)}"
            )
        return readable(schema)

    @contextmanager
    def _staged(
        self,
        output: OutputFolder,
        ranges: Sequence[range],
        schema: StructType,
        rejects: Rejects | None,
        batch: int,
        progress: Progress,
    ) -> Iterator[tuple[Location, Counts]]:
        progress.step = Step("Writing Parquet", sum(map(len, ranges)))
        parsed = topic_rows.parse(read_ranges(output.folder.spark, self.topic, ranges), schema)
        read, written = Observation(), Observation()
        counted = parsed.observe(read, *topic_rows.counts())
        sound = topic_rows.or_fail(counted) if rejects is None else topic_rows.sound(counted)
        table = self._fit_for_folder_names(topic_rows.table_of(sound, schema))
        writer = table.observe(written, functions.count("*").alias("rows")).write
        with output.staged(writer.partitionBy(*self.partition_by).parquet) as staged:
            tally = replace(topic_rows.counts_of(read.get), written=written.get["rows"])
            if rejects is not None and tally.rejected:
                rejects.write(topic_rows.rejects_of(parsed), batch)
            yield staged, tally

    def _fit_for_folder_names(self, table: DataFrame) -> DataFrame:
        for name in self.partition_by:
            refusal = f"--partition-by {name!r} holds empty text, which would come back as null"
            is_empty = named(name).cast("string") == ""
            table = table.withColumn(
                name,
                functions.when(is_empty, functions.raise_error(refusal)).otherwise(named(name)),
            )
        return table
