"""Small files and folder names, wherever a job keeps them. Rows are left to Spark's tasks."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from floodmark.errors import FloodmarkError

# Spark, pandas and DuckDB pass over such files without a word.
HIDDEN_PREFIXES = (".", "_")


def is_address(name: str) -> bool:
    """Tell `s3a://bucket/x` and `file:/x` from a local name, which may hold a colon too."""
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://|file:/", name) is not None


class Entry(NamedTuple):
    address: str
    is_folder: bool
    size: int
    modified_ms: int

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


class Location(ABC):
    address: str
    """As Hadoop spells it, which is how checkpoints record it."""
    has_renames = True
    """Otherwise a move is a copy and a deletion, and a folder cannot be moved in one step."""

    def __str__(self) -> str:
        return self.address.removeprefix("file:")

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    def is_within(self, other: "Location") -> bool:
        return f"{self.address}/".startswith(f"{other.address.rstrip('/')}/")

    def names(self) -> list[str]:
        """Return what the folder holds, which is nothing if it does not exist."""
        if not self.exists():
            return []
        if not self.is_folder():
            raise FloodmarkError(f"{self} is not a folder")
        return sorted(self._list())

    def walk(self) -> Iterator["Location"]:
        """Yield every file below this folder."""
        for name in self.names():
            yield from (self / name).walk() if (self / name).is_folder() else [self / name]

    def size(self) -> int:
        return sum(each.size for each in self.entries())

    def create(self, content: bytes) -> bool:
        """Write a whole file unless there is one. Of several who try at once, one succeeds."""
        raise FloodmarkError(f"{self} is on a file system that Floodmark cannot commit to")

    def write_text(self, text: str) -> None:
        """Create or replace the file whole. It survives a power loss once this returns."""
        partial = self.parent / f".{uuid.uuid4().hex}.partial"
        self.parent.make_folder()
        partial._write(text.encode())
        partial.move_to(self)
        self.parent.sync()

    def lock(self, busy: str) -> AbstractContextManager[None]:
        """Keep other processes out of a folder, or fail with `busy`. Hadoop has no locks."""
        return nullcontext()

    def sync(self) -> None:  # noqa: B027
        """Put this file or folder on disk. A remote file system has done so on closing it."""

    def sync_changes(self, since: float) -> None:  # noqa: B027
        """Sync whatever has been changed below this folder since that time."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Yield what a folder holds, or the file itself."""

    @abstractmethod
    def read_bytes(self, start: int = 0, count: int | None = None) -> bytes: ...

    @abstractmethod
    def sha256(self) -> str: ...

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move_to(self, target: "Location") -> None: ...

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def _list(self) -> list[str]: ...

    @abstractmethod
    def _write(self, content: bytes) -> None: ...


class LocalLocation(Location):
    """Needs no JVM, so it works under Spark Connect, and it can sync and lock."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.address = f"file:{self._path}"

    def __truediv__(self, name: str) -> "LocalLocation":
        return LocalLocation(os.path.join(self._path, name.lstrip("/")))

    @property
    def parent(self) -> "LocalLocation":
        return LocalLocation(str(self._path.parent))

    def exists(self) -> bool:
        with _os_errors(f"cannot reach {self}"):
            return self._path.exists()

    def is_folder(self) -> bool:
        with _os_errors(f"cannot reach {self}"):
            return self._path.is_dir()

    def entries(self) -> Iterator[Entry]:
        with _os_errors(f"cannot list {self}"):
            for path in self._path.iterdir() if self._path.is_dir() else [self._path]:
                status = path.stat()
                yield Entry(
                    f"file:{path}", path.is_dir(), status.st_size, status.st_mtime_ns // 10**6
                )

    def create(self, content: bytes) -> bool:
        partial = self.parent / f".{uuid.uuid4().hex}.partial"
        self.parent.make_folder()
        partial._write(content)
        with _os_errors(f"cannot write {self}"):
            try:
                os.link(partial._path, self._path)
            except FileExistsError:
                return False
            finally:
                partial.delete()
        self.parent.sync()
        return True

    def read_bytes(self, start: int = 0, count: int | None = None) -> bytes:
        with _os_errors(f"cannot read {self}"), self._path.open("rb") as file:
            file.seek(start)
            return file.read(count)

    def sha256(self) -> str:
        with _os_errors(f"cannot read {self}"), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def make_folder(self) -> None:
        if not self.is_folder():
            self.parent.make_folder()
            with _os_errors(f"cannot create {self}"):
                self._path.mkdir(exist_ok=True)
            self.parent.sync()

    def move_to(self, target: Location) -> None:
        with _os_errors(f"cannot move {self} to {target}"):
            try:
                self._path.replace(str(target))
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                shutil.move(self._path, str(target))

    def delete(self) -> None:
        with _os_errors(f"cannot delete {self}"), suppress(FileNotFoundError):
            if self._path.is_dir() and not self._path.is_symlink():
                shutil.rmtree(self._path)
            else:
                self._path.unlink()

    @contextmanager
    def lock(self, busy: str) -> Iterator[None]:
        with _os_errors(f"cannot open {self}"):
            descriptor = os.open(self._path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FloodmarkError(busy) from None
            yield
        finally:
            os.close(descriptor)

    def sync(self) -> None:
        with _os_errors(f"cannot sync {self}"):
            _fsync(str(self._path))

    def sync_changes(self, since: float) -> None:
        with _os_errors(f"cannot sync {self}"):
            for folder, _, names in os.walk(self._path, topdown=False):
                for path in (*(os.path.join(folder, name) for name in names), folder):
                    # Spark deletes its older files meanwhile.
                    with suppress(FileNotFoundError):
                        if os.stat(path).st_ctime >= since:
                            _fsync(path)

    def _list(self) -> list[str]:
        with _os_errors(f"cannot list {self}"):
            return os.listdir(self._path)

    def _write(self, content: bytes) -> None:
        with _os_errors(f"cannot write in {self.parent}"):
            self._path.write_bytes(content)
        self.sync()


def _fsync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _os_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FloodmarkError(f"{subject}: {error.strerror}") from error
