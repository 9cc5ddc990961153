"""Files that appear in a folder only when they are whole, and can be taken back by batch.

pandas and DuckDB read whatever files they find. So tasks write beside the folder, and a file is
moved in under a name that says which job and batch made it. It is synced first, and its folder
afterwards, so that a power loss takes nothing that a checkpoint calls done.
"""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.spark.errors import SPARK_ERRORS

_STAGING = "floodmark-staging"


class OutputFolder:
    def __init__(self, folder: Location, job_id: str) -> None:
        self.folder, self._job_id = folder, job_id
        self._own_name = re.compile(rf"part-(\d+)-\d+-{job_id}\.")
        self._unfinished = folder / f".{_STAGING}-{job_id}.unfinished"

    def check_empty(self) -> None:
        if any(not name.startswith(f".{_STAGING}") for name in self.folder.names()):
            raise not_empty(self.folder)

    def own_files(self) -> list[tuple[int, Location]]:
        """Return this job's files, each with its batch."""
        matches = ((self._own_name.match(file.name), file) for file in files_under(self.folder))
        return [(int(match[1]), file) for match, file in matches if match]

    def drop_copies(self) -> None:
        """On an object store, a move that was cut short leaves a file in two folders."""
        seen = set()
        for _, file in () if self.folder.has_renames else self.own_files():
            if file.name in seen:
                file.delete()
            seen.add(file.name)

    def retract(self, batch: int) -> None:
        for number, file in self.own_files():
            if number == batch:
                file.delete()
                file.parent.sync()

    @contextmanager
    def staged(self, write: Callable[[str], None]) -> Iterator[Location]:
        """Have Spark write to a new address, and yield that. It is gone when the block ends."""
        staging = self._empty_staging()
        # Tasks of a run that was killed may still be writing to their own.
        attempt = staging / uuid.uuid4().hex
        try:
            (attempt / "intact").write_text("")
            write((attempt / "files").address)
            self._check_undisturbed(attempt / "intact")
            yield attempt / "files"
        finally:
            with suppress(FloodmarkError, *SPARK_ERRORS):
                staging.delete()

    def publish(self, staged: Location, batch: int) -> None:
        self._check_undisturbed(staged)
        self.folder.make_folder()
        folders = {}
        for number, file in enumerate(files_under(staged)):
            folder = self.folder / file.parent.address.removeprefix(staged.address)
            folder.make_folder()
            folders[folder.address] = folder
            ending = file.name.partition(".")[2]
            self.move_in(file, folder / f"part-{batch:06}-{number:05}-{self._job_id}.{ending}")
        for folder in folders.values():
            folder.sync()

    def move_in(self, file: Location, target: Location) -> None:
        if not target.has_renames:
            # An object appears whole.
            file.move_to(target)
            return
        # Between two disks a move is a copy, which readers must not see under its last name.
        moving = self.folder / f".{_STAGING}-{self._job_id}.moving"
        moving.delete()
        file.move_to(moving)
        moving.sync()
        moving.move_to(target)

    def for_other_work(self, name: str) -> "OutputFolder":
        """Return one that can stage files while this one does."""
        return OutputFolder(self.folder, f"{self._job_id}-{name}")

    def remove_empty_folders(self, within: Location | None = None) -> None:
        for name in (within or self.folder).names():
            if "=" in name and (place := (within or self.folder) / name).is_folder():
                self.remove_empty_folders(place)
                if not files_under(place):
                    place.delete()

    def publish_whole(self, staged: Location) -> None:
        """Fill a new folder in one step if it can be renamed, and any other file by file."""
        self.check_empty()
        if self.folder.exists() or not self.folder.has_renames:
            self._unfinished.write_text("")
            self.publish(staged, 0)
            self._unfinished.delete()
            (self.folder / "_SUCCESS").write_text("")
        else:
            staged.sync_changes(since=0)
            staged.move_to(self.folder)
            self.folder.parent.sync()

    def retract_unfinished(self) -> None:
        """Undo a `publish_whole` that was cut short."""
        if self._unfinished.exists():
            self.retract(0)
            self.remove_empty_folders()
            self._unfinished.delete()

    def _check_undisturbed(self, staged: Location) -> None:
        if not staged.exists():
            raise FloodmarkError(f"another run is writing to {self.folder}")

    def _empty_staging(self) -> Location:
        name = f"{_STAGING}-{self._job_id}"
        beside = self.folder.parent / f".{self.folder.name}.{name}"
        with suppress(FloodmarkError):
            # A bucket has nothing beside it.
            if self.folder.name:
                beside.delete()
                beside.make_folder()
                return beside
        (inside := self.folder / f".{name}").delete()
        return inside


def not_empty(folder: Location) -> FloodmarkError:
    return FloodmarkError(f"{folder} is not empty: name a new folder, or empty this one")


def is_exported(file: Location) -> bool:
    """Return whether some job has published this file."""
    return re.match(r"part-\d+-\d+-[0-9a-f]+\.", file.name) is not None


def folders_between(top: Location, file: Location) -> list[str]:
    return file.address.removeprefix(top.address.rstrip("/")).split("/")[1:-1]


def files_under(folder: Location) -> list[Location]:
    files = []
    for name in folder.names():
        if "=" in name and (folder / name).is_folder():
            files += files_under(folder / name)
        elif not name.startswith(HIDDEN_PREFIXES):
            files.append(folder / name)
    return files
