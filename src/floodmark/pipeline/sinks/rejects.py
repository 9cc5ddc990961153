"""Where bad and late records go: JSON objects, with each one's place, bytes and reason."""

from typing import Protocol

from pyspark.sql import DataFrame, functions

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.identifiers import new_id
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.folder import OutputFolder
from floodmark.pipeline.sinks.sink import Staged

TOPIC_PREFIX = "topic:"
# So many bad records without a good one mean that the feed has changed, not that it has a slip.
ALL_BAD = 10
# Stands for the job in the rejects of a run without a checkpoint.
NO_JOB = "-"


class Rejects(Protocol):
    """Several jobs and runs can share one."""

    def resume(self, checkpoint: Checkpoint, next_batch: int) -> None:
        """Belong to this job from now on, and see to it that no batch's rejects come twice."""

    def write(self, rejects: DataFrame, number: int, staged: Staged | None) -> None:
        """Call this before the batch is committed."""


class FolderRejects(Rejects):
    def __init__(self, folder: Location) -> None:
        folder.names()  # fails now, not at the first bad record, if this is a file
        self.folder, self._job_id, self._name = folder, NO_JOB, new_id()

    def __str__(self) -> str:
        return str(self.folder)

    def resume(self, checkpoint: Checkpoint, next_batch: int) -> None:
        self._job_id = self._name = checkpoint.id
        self._output().retract(next_batch)

    def write(self, rejects: DataFrame, number: int, staged: Staged | None) -> None:
        output, writer = self._output(), described(rejects, self._job_id).repartition(1).write
        with output.staged(writer.json) as files:
            output.publish(files, number)

    def _output(self) -> OutputFolder:
        return OutputFolder(self.folder, f"rejects-{self._name}")


def described(rejects: DataFrame, job_id: str) -> DataFrame:
    """A file's reader gives the text itself, since it knows the encoding."""
    text = functions.make_valid_utf8(
        functions.col("text" if "file" in rejects.columns else "bytes").cast("string")
    )
    added = {"text": text, "job": functions.lit(job_id)}
    if "key" in rejects.columns:
        added["key_text"] = functions.make_valid_utf8(functions.col("key").cast("string"))
    return rejects.withColumns(added)


def check_limit(batch: Batch, counts: Counts, limit: int | None) -> None:
    if limit is None and counts.rejected == counts.read >= ALL_BAD:
        problem = f"all {counts.read:,} records of a batch are bad"
    elif limit is not None and counts.rejected > limit:
        problem = f"{counts.rejected:,} records of a batch are bad, and --max-rejects is {limit:,}"
    else:
        return
    assert batch.rejects is not None
    reasons = batch.rejects().select("reason").take(1)
    raise FloodmarkError(
        f"{problem}, so it was not written. One of them: {reasons[0].reason}. Mend the cause, or "
        f"set them aside with --max-rejects {counts.rejected}"
    )
