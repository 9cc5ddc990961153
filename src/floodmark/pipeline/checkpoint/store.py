"""A job's checkpoint: whose it is, and which batches were planned and finished.

`offsets/N` is written before batch N is committed and `commits/N` after: by Spark for a
streaming query, and by the loop for the jobs that plan their own batches.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from floodmark.errors import FloodmarkError
from floodmark.pipeline.identifiers import new_id
from floodmark.pipeline.location import Location

START_OVER = "To start from the beginning, name a new checkpoint and a new output"
AFTER_A_RESTORE = f"Restore the checkpoint and the output from the same backup. {START_OVER}"
VERSION = 2
REJECT_COUNT = "reject-count.json"
_IDENTITY = "floodmark.json"
# Only what Spark and we put there: the user may keep a folder of rejects beside it.
_SPARKS_NAMES = ("sources", "metadata", "offsets", "commits", "state")
_OWN_NAMES = (
    *_SPARKS_NAMES,
    "fingerprints",
    "plans",
    "setups",
    "tables",
    "changes",
    "schemas.json",
    REJECT_COUNT,
)

Options: TypeAlias = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Identity:
    """What must be the same for a run to go on from a checkpoint."""

    options: Options
    topics: Mapping[str, str | None]
    """Their ids, by name. One that does not exist has none."""
    migrate: Callable[[Options], Options] = dict
    """Spells the options of a version 1 checkpoint as this version does."""


@dataclass(slots=True)
class Checkpoint:
    folder: Location
    id: str
    version: int = VERSION
    log_name: str = ""
    """The subfolder with `offsets` and `commits`, once a stream's state has been built anew."""
    log_start: int = 0
    """The number of the batch that is called 0 there."""

    def __str__(self) -> str:
        return str(self.folder)

    @classmethod
    def find(cls, folder: Location, identity: Identity) -> Self | None:
        """Return this job's checkpoint, if it has one there. Fail if another job has used it."""
        names = [name for name in folder.names() if not name.startswith(".")]
        if not names:
            return None
        if _IDENTITY not in names:
            raise FloodmarkError(
                f"{folder} is not empty, and is no checkpoint of Floodmark's: name a new folder"
            )
        stored = _read_json(folder / _IDENTITY)
        if stored.get("version") not in range(1, VERSION + 1):
            raise FloodmarkError(f"checkpoint {folder} was written by a later Floodmark")
        if stored["version"] == 1:
            # It recorded fewer options, and those that it lacks are taken as they are now.
            stored["options"] = {**identity.options, **identity.migrate(stored["facts"])}
        checkpoint = cls(folder, stored["id"], stored["version"], *stored.get("log", ()))
        mismatch = _mismatch(folder, stored, identity)
        # A first run that failed before its first batch, as for a typing error, binds nobody.
        if mismatch and checkpoint.has_batches():
            raise FloodmarkError(f"{mismatch}. {START_OVER}")
        return None if mismatch else checkpoint

    @classmethod
    def recorded_option(cls, folder: Location, name: str) -> str | None:
        """Return None if no job has begun there, and "" if it did not record this option."""
        if not (file := folder / _IDENTITY).exists():
            return None
        stored = _read_json(file)
        has_begun = "log" in stored or cls(folder, "").has_batches()
        return str(stored.get("options", {}).get(name) or "") if has_begun else None

    @classmethod
    def create(cls, folder: Location, identity: Identity) -> Self:
        for name in _OWN_NAMES:
            (folder / name).delete()
        checkpoint = cls(folder, new_id())
        checkpoint.save_identity(identity)
        return checkpoint

    def save_identity(self, identity: Identity) -> None:
        self.version = VERSION
        stored = {"options": identity.options, "topics": identity.topics}
        log = {"log": [self.log_name, self.log_start]} if self.log_name else {}
        text = json.dumps({"version": VERSION, "id": self.id, **stored, **log}, indent=2)
        (self.folder / _IDENTITY).write_text(text + "\n")

    @property
    def log(self) -> Location:
        return self.folder / self.log_name if self.log_name else self.folder

    def switch_log(self, name: str, start: int) -> None:
        """Go on from another log and state, in one step, and delete the old ones."""
        old, self.log_name, self.log_start = self.log, name, start
        self.save(_IDENTITY, self.load(_IDENTITY) | {"log": [name, start]})
        for part in _SPARKS_NAMES:
            (old / part).delete()

    def is_in_place(self) -> bool:
        return self.load(_IDENTITY).get("id") == self.id

    def has_batches(self) -> bool:
        return any((self.log / part).names() for part in ("offsets", "commits"))

    def next_batch(self) -> int:
        names = (self.log / "commits").names()
        last = max((int(name) for name in names if name.isdecimal()), default=-1)
        return self.log_start + last + 1

    def is_planned(self, batch: int) -> bool:
        return self._plan_file(batch).exists()

    def plan_text(self, batch: int) -> str:
        return self._plan_file(batch).read_bytes().decode(errors="replace")

    def plan_of(self, batch: int) -> dict[str, Any]:
        return _read_json(self._plan_file(batch))

    def plan(self, batch: int, plan: Mapping[str, object]) -> None:
        self.save(f"offsets/{batch}", plan)

    def note_plan(self, batch: int, plan: Mapping[str, object]) -> None:
        """A stream's plan is Spark's, so what its sink must know is kept beside it."""
        self.save(f"plans/{batch}", plan)
        self.discard(f"plans/{batch - 2}")

    def noted_plan(self, batch: int) -> dict[str, Any]:
        return self.load(f"plans/{batch}") or self.plan_of(batch)

    def commit(self, batch: int) -> None:
        if batch < self.next_batch():
            return
        (self.folder / f"commits/{batch}").write_text("")
        self.discard(f"commits/{batch - 1}")

    def forget(self, batch: int) -> None:
        self._plan_file(batch).delete()

    def save(self, name: str, values: Mapping[str, object]) -> None:
        (self.folder / name).write_text(json.dumps(values) + "\n")

    def load(self, name: str) -> dict[str, Any]:
        file = self.folder / name
        return _read_json(file) if file.exists() else {}

    def discard(self, name: str) -> None:
        (self.folder / name).delete()

    def _plan_file(self, batch: int) -> Location:
        return self.log / f"offsets/{batch - self.log_start}"


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Keep a second run out of a checkpoint. A run that was refused leaves no new folder."""
    existed = bool(folder.names()) or folder.exists()
    folder.make_folder()
    busy, identity = f"another run is using checkpoint {folder}", folder / _IDENTITY
    # Version 1 locks the file, and a job of that version may still be running.
    with folder.lock(busy), identity.lock(busy) if identity.exists() else nullcontext():
        try:
            yield
        finally:
            if not existed and not folder.names():
                folder.delete()


def _mismatch(folder: Location, stored: Mapping[str, Any], identity: Identity) -> str | None:
    for name, value in identity.options.items():
        if (recorded := stored["options"].get(name)) != value:
            was, now = ("none" if each is None else repr(each) for each in (recorded, value))
            return f"checkpoint {folder} was made with the {name} {was}, not {now}"
    for name, topic_id in identity.topics.items():
        if name not in stored["topics"]:
            return f"checkpoint {folder} was not made for topic {name}"
        if stored["topics"][name] != topic_id:
            return (
                f"topic {name} is not the one that checkpoint {folder} was made for: it has "
                "been deleted since, or this is another cluster"
            )
    return None


def _read_json(file: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError):
        raise FloodmarkError(f"{file} is damaged. {START_OVER}") from None
