"""The interface of a sink."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.location import Location
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class Staged:
    """A batch that has been computed, and that no reader can see."""

    commit: Callable[[int], int]
    """Makes the rows visible and lasting, together with a batch number. Returns their count."""
    plan: Mapping[str, object] = field(default_factory=dict)
    """What the sink must know of this batch when the job runs again."""
    include: Callable[[Topic, Batch], None] | None = None
    """Adds records for another topic to the commit, if that is a transaction."""


class Sink(Protocol):
    """A sink remembers how many of a job's batches it holds. That record is its commit marker.

    `tests/pipeline/test_sink_contract.py` holds every sink to this, by killing it at every step.
    """

    def __str__(self) -> str:
        """Name the output in a message."""

    def identity(self) -> Identity:
        """Return what tells this output from any other."""

    def has_job_at(self, folder: Location, identity: Identity) -> bool:
        """Return whether a checkpoint at that path has written here before."""

    def create(self) -> None:
        """Make the output exist, once all else has been checked."""

    def open(self, checkpoint: Checkpoint) -> int | None:
        """Fence earlier runs, and take back what they left unfinished.

        Return the number of batches that the marker counts, or None if there is no marker.
        """

    def mark(self, batches: int) -> None:
        """Write a marker without rows."""

    def open_once(self) -> AbstractContextManager[None]:
        """Get ready for a single batch without a checkpoint, instead of `open`."""

    def stage(self, batch: Batch) -> AbstractContextManager[Staged]:
        """Compute the rows. Whatever is not committed when the block ends is thrown away."""
