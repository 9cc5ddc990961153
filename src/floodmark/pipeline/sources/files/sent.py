"""The files that an ingest has sent, as its checkpoint records them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.s3.location import is_s3
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.spark.filesystems import locate

_WHOLE = "sha256:"
_SAMPLE_BYTES = 64 * 1024
_SEEN = "seen-files.json"


class _Sent(NamedTuple):
    address: str
    size: int
    modified: int
    digest: str
    """Of all its bytes. Version 1 of the checkpoint hashed only the first and last 64 KB."""

    @property
    def covers_all(self) -> bool:
        return self.digest.startswith(_WHOLE) or self.size <= 2 * _SAMPLE_BYTES

    def __str__(self) -> str:
        return self.address.removeprefix("file:")


class SentFiles:
    def __init__(self, spark: SparkSession, checkpoint: Checkpoint, batches: int) -> None:
        self._spark, self._checkpoint = spark, checkpoint
        self._by_address: dict[str, _Sent] = {}
        self._by_size: dict[int, list[_Sent]] = defaultdict(list)
        self._digests: dict[tuple[InputFile, bool], str] = {}
        self.conventions = Conventions()
        for batch in range(batches):
            self.add(checkpoint.plan_of(batch))
        # Files that were moved, touched or hashed whole after they were sent, so that each is
        # compared once.
        self._seen: dict[str, Any] = checkpoint.load(_SEEN)
        self._by_address |= {address: _Sent(*entry) for address, entry in self._seen.items()}

    def unsent(self, files: Sequence[InputFile], *, remember: bool = True) -> list[InputFile]:
        """Return those of `files` that were not sent, under this name or an earlier one."""
        before = dict(self._seen)
        unsent = [file for file in files if not self._was_sent(file)]
        if remember and self._seen != before:
            self._checkpoint.save(_SEEN, self._seen)
        return unsent

    def plan(self, files: Sequence[InputFile]) -> Mapping[str, Any]:
        planned: dict[str, _Sent] = {}
        entries = [
            _Sent(file.address, file.size, file.modified, self._digest(file)) for file in files
        ]
        for file, entry in zip(files, entries, strict=True):
            copy = next(iter(self._with_same_bytes(file)), planned.get(entry.digest))
            if copy is not None:
                warn(f"{file} has the same bytes as {copy}, so the topic gets those rows again")
            planned.setdefault(entry.digest, entry)
        self._digests.clear()
        return {"files": entries}

    def add(self, plan: Mapping[str, Any]) -> None:
        self.conventions = Conventions(**plan.get("conventions", {}))
        for entry in map(_Sent._make, plan["files"]):
            self._by_address[entry.address] = entry
            self._by_size[entry.size].append(entry)

    def _was_sent(self, file: InputFile) -> bool:
        if (sent := self._by_address.get(file.address)) is None:
            if (sent := self._moved_from(file)) is None:
                return False
            warn(f"{file} is left out: it was sent as {sent}")
        elif (sent.size, sent.modified) == (file.size, file.modified):
            if sent.covers_all:
                return True
        elif file.table and not self._has_bytes_of(file, sent):
            raise FloodmarkError(
                f"the {file.table.kind} table {file} has changed since it was sent, and sending it "
                "again would "
                "repeat rows. To send all its current rows, leave out --checkpoint"
            )
        elif not (sent.covers_all and self._has_bytes_of(file, sent)):
            raise FloodmarkError(
                f"{file} has changed since it was sent, and sending it again would repeat "
                "rows. Move it away, and put any new rows in a file with a new name"
            )
        entry = _Sent(file.address, file.size, file.modified, self._digest(file))
        self._by_address[file.address] = self._seen[file.address] = entry
        return True

    def _moved_from(self, file: InputFile) -> _Sent | None:
        """A move keeps a file's time or its name. With neither, it may be a new delivery.

        On an object store a move makes a new object, so there the bytes alone decide.
        """
        name = "/" + file.address.rpartition("/")[2]
        touched = (_Sent(*each) for each in self._seen.values())
        for sent in (*self._by_size.get(file.size, ()), *touched):
            if (
                (
                    sent.modified == file.modified
                    or (sent.covers_all and (sent.address.endswith(name) or is_s3(file.address)))
                )
                and self._has_bytes_of(file, sent)
                and not locate(self._spark, sent.address).exists()
            ):
                return sent
        return None

    def _with_same_bytes(self, file: InputFile) -> list[_Sent]:
        return [each for each in self._by_size.get(file.size, ()) if self._has_bytes_of(file, each)]

    def _has_bytes_of(self, file: InputFile, sent: _Sent) -> bool:
        is_whole = sent.digest.startswith(_WHOLE)
        return file.size == sent.size and self._digest(file, whole=is_whole) == sent.digest

    def _digest(self, file: InputFile, *, whole: bool = True) -> str:
        if (file, whole) not in self._digests:
            place = locate(self._spark, file.address)
            if file.table:
                digest = _WHOLE + short_hash(repr((file.table.id, file.table.number)))
            elif whole:
                digest = _WHOLE + place.sha256()
            else:
                starts = sorted({0, max(0, file.size - _SAMPLE_BYTES)})
                digest = short_hash(b"".join(place.read_bytes(at, _SAMPLE_BYTES) for at in starts))
            self._digests[file, whole] = digest
        return self._digests[file, whole]
