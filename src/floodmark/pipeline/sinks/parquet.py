"""A folder of Parquet files as a sink.

A folder cannot take several files in one step. So a batch counts as arrived only once the
checkpoint says so, and a rerun takes back the files of one that does not.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.sql import DataFrame, Observation, functions

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.schema.types import listed, named
from floodmark.pipeline.sinks.folder import OutputFolder, files_under, is_exported, not_empty
from floodmark.pipeline.sinks.sink import Sink, Staged


class ParquetSink(Sink):
    def __init__(
        self, folder: Location, partition_by: Sequence[str] = (), *, accept_loss: bool = False
    ) -> None:
        for name in partition_by:
            if name.startswith(HIDDEN_PREFIXES):
                raise UsageError(
                    f"--partition-by {name!r}: readers pass over a folder whose name begins with "
                    ". or _; rename the column with sql first"
                )
        self._folder, self._partition_by, self._accept_loss = folder, partition_by, accept_loss
        # Without a checkpoint, a run finds by this id what a killed one has left.
        self._output = OutputFolder(folder, short_hash(folder.address))
        self._files: int | None = None
        """How many the job has published, if it has a checkpoint."""

    def __str__(self) -> str:
        return f"folder {self._folder}"

    def identity(self) -> Identity:
        partitioning = ",".join(self._partition_by) or None
        return Identity({"output": self._folder.address, "--partition-by": partitioning}, {})

    def has_job_at(self, folder: Location, identity: Identity) -> bool:
        """A file's name does not tell its checkpoint's path, so any job's files count."""
        return any(map(is_exported, files_under(self._folder)))

    def create(self) -> None:
        """The folder appears with its first files."""
        if not all(map(is_exported, files_under(self._folder))):
            raise not_empty(self._folder)

    def open(self, checkpoint: Checkpoint) -> int:
        self._output = OutputFolder(self._folder, checkpoint.id)
        batch = checkpoint.next_batch()
        batches = [number for number, _ in self._output.own_files()]
        if (newest := max(batches, default=-1)) >= batch + checkpoint.is_planned(batch):
            return newest + 1
        self._files = sum(number < batch for number in batches)
        self._check_none_lost(checkpoint.plan_of(batch - 1)["files"] if batch else 0, self._files)
        self._output.retract(batch)
        return batch

    def mark(self, batches: int) -> None:
        """The files' names are the marker."""

    def check_empty(self) -> None:
        self._output.retract_unfinished()
        self._output.check_empty()

    @contextmanager
    def open_once(self) -> Iterator[None]:
        self.check_empty()
        yield

    @contextmanager
    def stage(self, batch: Batch) -> Iterator[Staged]:
        observation = Observation()
        table = self._fit_for_folder_names(batch.rows)
        writer = table.observe(observation, functions.count("*").alias("rows")).write
        with self._output.staged(writer.partitionBy(*self._partition_by).parquet) as staged:
            rows: int = observation.get["rows"]
            files = (self._files or 0) + (len(files_under(staged)) if rows else 0)

            def commit(number: int) -> int:
                if self._files is None:
                    self._output.publish_whole(staged)
                elif rows:
                    self._output.publish(staged, number)
                    self._files = files
                return rows

            yield Staged(commit, {"files": files})

    def _check_none_lost(self, published: int, found: int) -> None:
        if found < published:
            loss = (
                f"{self._folder} has lost {published - found:,} of the {published:,} files "
                "exported to it"
            )
            if not self._accept_loss:
                raise FloodmarkError(f"{loss}. Put them back, or pass --accept-data-loss")
            warn(loss)

    def _fit_for_folder_names(self, table: DataFrame) -> DataFrame:
        for name in self._partition_by:
            if name not in table.columns:
                raise UsageError(
                    f"--partition-by {name!r} is not among the columns {listed(table.columns)}"
                )
            message = f"--partition-by {name!r} holds empty text, which would come back as null"
            is_empty = named(name).cast("string") == ""
            table = table.withColumn(
                name,
                functions.when(is_empty, functions.raise_error(message)).otherwise(named(name)),
            )
        return table
