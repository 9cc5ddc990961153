"""A job's checkpoint: whom it belongs to, and which batches were planned and finished.

`offsets/N` is written before batch N starts and `commits/N` after it ends: by Spark for a
streaming query, and here for the jobs that plan their own batches.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from floodmark.errors import FloodmarkError
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.topic import Topic

START_OVER = "To start from the beginning, name a new checkpoint and a new output"
VERSION = 1
_IDENTITY = "floodmark.json"


class Checkpoint:
    def __init__(self, folder: Location, identifier: str) -> None:
        self.folder, self.id = folder, identifier

    def __str__(self) -> str:
        return str(self.folder)

    @classmethod
    def open(
        cls, folder: Location, facts: Mapping[str, str | None], topics: Sequence[Topic]
    ) -> Self:
        """Start a checkpoint, or check that the one there was made for the same job."""
        ids = {topic.name: topic.id for topic in topics}
        if not cls.check(folder, facts, ids):
            if (folder / _IDENTITY).exists():
                _clear(folder)
            # If the folder is deleted, its next life has the same id, and meets its own marker.
            seed = json.dumps([folder.address, facts["output"], ids], sort_keys=True)
            identifier = short_hash(seed)
            identity = {"version": VERSION, "id": identifier, "facts": facts, "topics": ids}
            (folder / _IDENTITY).write_text(json.dumps(identity, indent=2) + "\n")
        return cls(folder, _read_json(folder / _IDENTITY)["id"])

    @classmethod
    def find(
        cls, folder: Location, facts: Mapping[str, str | None], topics: Sequence[Topic]
    ) -> Self | None:
        if not cls.check(folder, facts, {topic.name: topic.id for topic in topics}):
            return None
        return cls(folder, _read_json(folder / _IDENTITY)["id"])

    @staticmethod
    def check(
        folder: Location, facts: Mapping[str, str | None], ids: Mapping[str, str | None]
    ) -> bool:
        """Return whether this job has a checkpoint there. Fail if another job has used it."""
        names = [name for name in folder.names() if not name.startswith(".")]
        if not names:
            return False
        if _IDENTITY not in names:
            raise FloodmarkError(
                f"{folder} is not empty, and is no checkpoint of Floodmark's: name a new folder"
            )
        identity = _read_json(folder / _IDENTITY)
        if identity.get("version") != VERSION:
            raise FloodmarkError(f"checkpoint {folder} was written by a later Floodmark")
        mismatch = _mismatch(folder, identity, facts, ids)
        # A first run that failed before its first batch, as for a typing error, binds nobody.
        if mismatch and any((folder / part).names() for part in ("offsets", "commits")):
            raise FloodmarkError(f"{mismatch}. {START_OVER}")
        return mismatch is None

    def locked(self) -> AbstractContextManager[None]:
        return _locked(self.folder)

    def next_batch(self) -> int:
        names = (self.folder / "commits").names()
        return max((int(name) for name in names if name.isdecimal()), default=-1) + 1

    def is_planned(self, batch: int) -> bool:
        return self._plan_file(batch).exists()

    def plan_text(self, batch: int) -> str:
        return self._plan_file(batch).read_text()

    def plan_of(self, batch: int) -> dict[str, Any]:
        return _read_json(self._plan_file(batch))

    def plan(self, batch: int, plan: Mapping[str, object]) -> None:
        self._plan_file(batch).delete()
        self._plan_file(batch).write_text(json.dumps(plan) + "\n")

    def commit(self, batch: int) -> None:
        if batch < self.next_batch():
            return
        (self.folder / f"commits/{batch}").write_text("")
        (self.folder / f"commits/{batch - 1}").delete()

    def forget(self, batch: int) -> None:
        self._plan_file(batch).delete()

    def keep(self, name: str, values: Mapping[str, object]) -> None:
        """Store what would take long to work out again."""
        (self.folder / f"{name}.json").delete()
        (self.folder / f"{name}.json").write_text(json.dumps(values) + "\n")

    def kept(self, name: str) -> dict[str, Any]:
        file = self.folder / f"{name}.json"
        return _read_json(file) if file.exists() else {}

    def _plan_file(self, batch: int) -> Location:
        return self.folder / f"offsets/{batch}"


@contextmanager
def _locked(folder: Location) -> Iterator[None]:
    """Keep a second run out. Other file systems than the local one have no locks."""
    if not folder.address.startswith("file:"):
        yield
        return
    descriptor = os.open(str(folder / _IDENTITY), os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FloodmarkError(f"another run is using checkpoint {folder}") from None
        yield
    finally:
        os.close(descriptor)


def _clear(folder: Location) -> None:
    with _locked(folder):
        # Only what Spark and we put there: the user may keep a folder of rejects beside it.
        for name in ("sources", "metadata", "offsets", "commits", "schemas.json", _IDENTITY):
            (folder / name).delete()


def _mismatch(
    folder: Location,
    identity: Mapping[str, Any],
    facts: Mapping[str, str | None],
    ids: Mapping[str, str | None],
) -> str | None:
    for name, value in facts.items():
        if (recorded := identity["facts"].get(name)) != value:
            return f"checkpoint {folder} was made with the {name} {recorded!r}, not {value!r}"
    for name, topic_id in ids.items():
        if name not in identity["topics"]:
            return f"checkpoint {folder} was not made for topic {name}"
        if identity["topics"][name] != topic_id:
            return (
                f"topic {name} is not the one that checkpoint {folder} was made for: it has "
                "been deleted since, or this is another cluster"
            )
    return None


def _read_json(file: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text()))
    except (TypeError, ValueError):
        raise FloodmarkError(f"{file} is damaged. {START_OVER}") from None
