"""A topic for bad and late records."""

from dataclasses import replace

from pyspark.sql import DataFrame

from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.sinks.rejects import NO_JOB, Rejects, described
from floodmark.pipeline.sinks.sink import Staged
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target

# They wait until somebody has looked at them, and each holds its record twice.
_SETTINGS = {"retention.ms": "-1", "max.message.bytes": str(8 * 1024 * 1024)}


class TopicRejects(Rejects):
    """They join the batch's transaction. Beside another sink, they have a marker of their own."""

    def __init__(self, servers: str, name: str) -> None:
        self.target = replace(Target.find(servers, name), settings=_SETTINGS)
        self._checkpoint: Checkpoint | None = None

    def __str__(self) -> str:
        return f"topic {self.target.name}"

    def resume(self, checkpoint: Checkpoint, next_batch: int) -> None:
        self._checkpoint = checkpoint

    def write(self, rejects: DataFrame, number: int, staged: Staged | None) -> None:
        table = described(rejects, self._checkpoint.id if self._checkpoint else NO_JOB)
        batch, sink = Batch(RecordColumns().encode(table), table.schema), TopicSink(self.target)
        if staged is not None and staged.include is not None:
            staged.include(self.target.create(), batch)
        elif self._checkpoint is None:
            with sink.open_once(), sink.stage(batch) as own:
                own.commit(0)
        elif (sink.open(self._checkpoint) or 0) <= number:
            # Batches without rejects have not moved the marker.
            sink.mark(number)
            with sink.stage(batch) as own:
                own.commit(number)
