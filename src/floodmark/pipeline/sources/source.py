"""The interface of a source."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.topic import Topic


class Source(Protocol):
    @property
    def topics(self) -> Sequence[Topic]:
        """A checkpoint is refused if one of these has been created again since."""

    def read_all(self) -> Batch:
        """Return everything that is there now, for a job without a checkpoint."""

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        """Yield batch number `first` and the later ones.

        The checkpoint holds the plans of the batches before it. Each batch has been committed by
        the time that the next is asked for.
        """
