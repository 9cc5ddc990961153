"""A folder of Parquet files as a sink.

A folder cannot take several files in one step. So a batch counts as arrived only once the
checkpoint says so, and a rerun takes back the files of one that does not.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pyspark.sql import DataFrame, Observation, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.schema.types import plain
from floodmark.pipeline.sinks.folder import (
    OutputFolder,
    files_under,
    folders_between,
    is_exported,
    not_empty,
)
from floodmark.pipeline.sinks.parquet_upgrade import upgrade
from floodmark.pipeline.sinks.partition_folders import Partitioning
from floodmark.pipeline.sinks.sink import Sink, Staged
from floodmark.pipeline.spark.filesystems import as_pattern


class ParquetSink(Sink):
    def __init__(
        self, folder: Location, partition_by: Sequence[str] = (), *, accept_loss: bool = False
    ) -> None:
        self._folder, self._accept_loss = folder, accept_loss
        self._partitioning = Partitioning(partition_by)
        # Without a checkpoint, a run finds by this id what a killed one has left.
        self._output = OutputFolder(folder, short_hash(folder.address))
        self._files: int | None = None
        """How many the job has published, if it has a checkpoint."""
        self._types: StructType | None = None
        """Those of the files that it has published."""

    def __str__(self) -> str:
        return f"folder {self._folder}"

    def identity(self) -> Identity:
        partitioning = ",".join(self._partitioning.columns) or None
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
        self._output.drop_copies()
        batch = checkpoint.next_batch()
        batches = [number for number, _ in self._output.own_files()]
        if (newest := max(batches, default=-1)) >= batch + checkpoint.is_planned(batch):
            return newest + 1
        last = checkpoint.noted_plan(batch - 1) if batch else {}
        self._files = sum(number < batch for number in batches)
        self._check_none_lost(last.get("files", 0), self._files)
        if batch:
            # In version 1, the source's types were the files' too.
            self._types = plain(StructType.fromJson(last.get("types") or last["schema"]))
            in_files = frozenset(last.get("in_files", ()))
            self._partitioning = replace(self._partitioning, in_files=in_files)
        self._output.retract(batch)
        return batch

    def mark(self, batches: int) -> None:
        """The files' names are the marker."""

    def check_empty(self) -> None:
        self._output.retract_unfinished()
        self._output.check_empty()

    def published(self, spark: SparkSession) -> DataFrame | None:
        """Return this job's rows, without the columns that are only in the folders' names."""
        paths = [as_pattern(file.address) for _, file in self._output.own_files()]
        return spark.read.parquet(*paths) if paths else None

    @contextmanager
    def open_once(self) -> Iterator[None]:
        self.check_empty()
        yield

    @contextmanager
    def stage(self, batch: Batch) -> Iterator[Staged]:
        observation, types = Observation(), plain(batch.rows.schema)
        table = batch.rows.observe(observation, functions.count("*").alias("rows"))
        with ExitStack() as held:
            staged = held.enter_context(
                self._output.staged(self._partitioning.writer(table).parquet)
            )
            paths = [folders_between(staged, file) for file in files_under(staged)]
            partitioning = self._partitioning.fit_for(paths, types)
            if partitioning != self._partitioning:
                held.close()
                staged = held.enter_context(self._output.staged(partitioning.writer(table).parquet))
            rows: int = observation.get["rows"]
            files = (self._files or 0) + (len(files_under(staged)) if rows else 0)

            def commit(number: int) -> int:
                if self._files is None:
                    self._output.publish_whole(staged)
                    return rows
                if self._files and (types, partitioning) != (self._types, self._partitioning):
                    upgrade(table.sparkSession, self._output, types, partitioning, batch.defaults)
                if rows:
                    self._output.publish(staged, number)
                self._files, self._types, self._partitioning = files, types, partitioning
                return rows

            in_files = sorted(partitioning.in_files)
            yield Staged(commit, {"files": files, "types": types.jsonValue(), "in_files": in_files})

    def _check_none_lost(self, published: int, found: int) -> None:
        if found < published:
            loss = (
                f"{self._folder} has lost {published - found:,} of the {published:,} files "
                "exported to it"
            )
            if not self._accept_loss:
                raise FloodmarkError(f"{loss}. Put them back, or pass --accept-data-loss")
            warn(loss)
