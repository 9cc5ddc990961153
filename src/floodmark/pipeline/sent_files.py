"""The files that an ingest has sent, as its checkpoint records them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint import Checkpoint
from floodmark.pipeline.files.listing import InputFile
from floodmark.pipeline.positions import warn


class SentFiles:
    def __init__(self, checkpoint: Checkpoint, next_batch: int) -> None:
        self._checkpoint, self._next_batch = checkpoint, next_batch
        if next_batch > checkpoint.next_batch():
            checkpoint.commit(next_batch - 1)
        # A batch that did not arrive binds nobody: its files may have been corrected since.
        checkpoint.forget(next_batch)
        self._sent = {
            address: (size, modified)
            for batch in range(next_batch)
            for address, size, modified in checkpoint.plan_of(batch)["files"]
        }

    def others(self, files: Sequence[InputFile], present: Sequence[InputFile]) -> list[InputFile]:
        """Return those of `files` that were not sent, under this name or an earlier one."""
        names = {file.address for file in present}
        gone = {state: address for address, state in self._sent.items() if address not in names}
        unsent = []
        for file in files:
            state = (file.size, file.modified)
            if file.address not in self._sent and state in gone:
                warn(f"{file} is left out: by its size and time, it was sent as {gone[state]}")
            elif file.address not in self._sent:
                unsent.append(file)
            elif self._sent[file.address] != state:
                raise FloodmarkError(
                    f"{file} has changed since it was sent, and sending it again would repeat "
                    "rows. Move it away, and put any new rows in a file with a new name"
                )
        return unsent

    @contextmanager
    def sending(self, files: Sequence[InputFile]) -> Iterator[None]:
        entries = [(file.address, file.size, file.modified) for file in files]
        self._checkpoint.plan(self._next_batch, {"files": entries})
        yield
        self._checkpoint.commit(self._next_batch)
        self._next_batch += 1
        self._sent |= {address: (size, modified) for address, size, modified in entries}
