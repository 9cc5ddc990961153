"""The files that an ingest has sent, as its checkpoint records them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.listing import InputFile

_SAMPLE_BYTES = 64 * 1024


class SentFiles:
    def __init__(self, checkpoint: Checkpoint, next_batch: int) -> None:
        self._checkpoint, self._next_batch = checkpoint, next_batch
        checkpoint.commit(next_batch - 1)
        # A batch that did not arrive binds nobody: its files may have been corrected since.
        checkpoint.forget(next_batch)
        self._states: dict[str, tuple[int, int]] = {}
        self._fingerprints: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
        for batch in range(next_batch):
            for entry in checkpoint.plan_of(batch)["files"]:
                self._remember(*entry)

    def others(self, files: Sequence[InputFile]) -> list[InputFile]:
        """Return those of `files` that were not sent, under this name or an earlier one."""
        unsent = []
        for file in files:
            state = (file.size, file.modified)
            if self._states.get(file.address, state) != state:
                raise FloodmarkError(
                    f"{file} has changed since it was sent, and sending it again would repeat "
                    "rows. Move it away, and put any new rows in a file with a new name"
                )
            if file.address in self._states:
                continue
            if earlier := self._earlier_place(file):
                warn(f"{file} is left out: it was sent as {earlier}")
                self._states[file.address] = state
            else:
                unsent.append(file)
        return unsent

    @contextmanager
    def sending(self, files: Sequence[InputFile]) -> Iterator[None]:
        entries = [
            (file.address, file.size, file.modified, self._fingerprint(file)) for file in files
        ]
        self._checkpoint.plan(self._next_batch, {"files": entries})
        yield
        self._checkpoint.commit(self._next_batch)
        self._next_batch += 1
        for entry in entries:
            self._remember(*entry)

    def _remember(self, address: str, size: int, modified: int, fingerprint: str) -> None:
        self._states[address] = (size, modified)
        self._fingerprints[size, modified][fingerprint] = address

    def _earlier_place(self, file: InputFile) -> Location | None:
        """Files out of one archive often share size and time, so that alone proves nothing."""
        alike = self._fingerprints.get((file.size, file.modified))
        if alike and (address := alike.get(self._fingerprint(file))):
            place = Location.of(self._checkpoint.folder.spark, address)
            return None if place.exists() else place
        return None

    def _fingerprint(self, file: InputFile) -> str:
        place = Location.of(self._checkpoint.folder.spark, file.address)
        starts = sorted({0, max(0, file.size - _SAMPLE_BYTES)})
        return short_hash(b"".join(place.read_bytes(start, _SAMPLE_BYTES) for start in starts))
