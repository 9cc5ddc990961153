"""The one way in which every job writes: stage a batch, note its plan, and commit it.

The sink commits a batch together with its number, and the checkpoint learns of that afterwards.
So after a kill at any step, the sink says whether the batch that was under way has arrived.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.recovery import recover
from floodmark.pipeline.checkpoint.reject_count import note_rejects
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity, Options, locked
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.sinks.rejects import Rejects, check_limit
from floodmark.pipeline.sinks.sink import Sink
from floodmark.pipeline.sources.source import Source


@dataclass(frozen=True, slots=True)
class Job:
    """A sink, and all else about a job that does not depend on its source."""

    sink: Sink
    progress: Progress
    options: Options
    """A checkpoint is refused if these have changed."""
    checkpoint: Location | None = None
    rejects: Rejects | None = None
    new_job: bool = False
    max_rejects: int | None = None

    def run(self, source: Source) -> None:
        if self.checkpoint is None:
            self.run_once(source.read_all())
            return
        with locked(self.checkpoint):
            topics = {topic.name: topic.id for topic in source.topics}
            Loop.resume(self, Identity(self.options, topics)).run(source)

    def run_once(self, batch: Batch) -> None:
        with self.sink.open_once():
            self.write(batch, 0, before_commit=lambda plan, counts: None)

    def write(
        self,
        batch: Batch,
        number: int,
        before_commit: Callable[[Mapping[str, object], Counts], None],
    ) -> None:
        self.progress.step = Step(f"Writing to {self.sink}", batch.records_to_read)
        with self.sink.stage(batch) as staged:
            counts = batch.count()
            check_limit(batch, counts, self.max_rejects)
            before_commit({**batch.plan, **staged.plan}, counts)
            if self.rejects and batch.rejects and (counts.rejected or counts.late):
                self.rejects.write(batch.rejects(), number, staged)
            self.progress.add(replace(counts, written=staged.commit(number)))


@dataclass(slots=True)
class Loop:
    job: Job
    checkpoint: Checkpoint
    next_batch: int
    """The first that the sink lacks."""

    @classmethod
    def resume(cls, job: Job, identity: Identity) -> Self:
        assert job.checkpoint is not None
        checkpoint, next_batch = recover(job.checkpoint, identity, job.sink, new_job=job.new_job)
        if job.rejects:
            job.rejects.resume(checkpoint, next_batch)
        return cls(job, checkpoint, next_batch)

    def run(self, source: Source) -> None:
        self.checkpoint.commit(self.next_batch - 1)
        for batch in source.read_from(self.checkpoint, self.next_batch):
            self.write(batch, lambda plan: self.checkpoint.plan(self.next_batch, plan))
            self.checkpoint.commit(self.next_batch - 1)

    def write(self, batch: Batch, save_plan: Callable[[Mapping[str, object]], None]) -> None:
        def before_commit(plan: Mapping[str, object], counts: Counts) -> None:
            self.check_in_place()
            place = str(self.job.rejects or "")
            note_rejects(self.checkpoint, self.next_batch, counts.rejected + counts.late, place)
            save_plan(plan)

        self.job.write(batch, self.next_batch, before_commit)
        self.next_batch += 1

    def check_in_place(self) -> None:
        if not self.checkpoint.is_in_place():
            raise FloodmarkError(
                f"checkpoint {self.checkpoint} was deleted or replaced while the job ran. Under "
                "Spark Connect, the program and the server must both see it at that path"
            )
