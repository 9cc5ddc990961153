"""How far a job has come, for another thread to show."""

from collections.abc import Callable
from dataclasses import dataclass, field

from floodmark.pipeline.counts import Counts


@dataclass(frozen=True, slots=True)
class Step:
    description: str
    total_rows: int | None = None


@dataclass(slots=True)
class Progress:
    step: Step = field(default=Step("Connecting"))
    counts: Counts = field(default=Counts())
    held_back: str | None = None
    """Describes the open transaction that kept the job from the end of a topic."""
    rows_read: Callable[[], int | None] | None = None
    """Asks Spark, while there is one."""
    on_batch: Callable[[Counts, Counts], None] | None = None
    """Is told the counts before and after each batch."""

    def add(self, counts: Counts) -> None:
        before, self.counts = self.counts, self.counts + counts
        if self.on_batch is not None:
            self.on_batch(before, self.counts)

    def rows_done(self) -> int | None:
        ask = self.rows_read
        return None if ask is None or self.step.total_rows is None else ask()
