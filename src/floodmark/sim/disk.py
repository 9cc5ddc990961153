"""A disk in memory that keeps only what POSIX promises through a power loss."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Generic, TypeVar

from floodmark.runtime.world import Bytes, DiskError, DiskFull

Change = TypeVar("Change")

CAPACITY = 2**22
"""What the drive claims, which sets the size of a node's reserve. Only `bytes_left` is a limit."""


class _Node(Generic[Change]):
    """A file or a directory: its present state, its synced state, and the changes between."""

    def __init__(self) -> None:
        self.unsynced: list[Change] = []
        self.synced_count = 0

    def persist(self, change: Change) -> None:
        raise NotImplementedError

    def sync_through(self, count: int) -> None:
        newly = max(count - self.synced_count, 0)
        for change in self.unsynced[:newly]:
            self.persist(change)
        del self.unsynced[:newly]
        self.synced_count += newly

    @property
    def change_count(self) -> int:
        return self.synced_count + len(self.unsynced)


class _Content(_Node[tuple[int, bytes | None]]):
    """A change is a position with the bytes written there, or with None for a truncation."""

    def __init__(self) -> None:
        super().__init__()
        self.data = bytearray()
        self._synced = bytearray()
        self.allocated = 0
        """Room that it takes up without having data."""
        self.flips: dict[int, int] = {}
        """By position, the bits that read wrongly until that byte is written again or cut off."""

    def change(self, position: int, written: bytes | None) -> None:
        self.unsynced.append((position, written))
        if self.flips:
            end = len(self.data) if written is None else position + len(written)
            self.flips = {at: bits for at, bits in self.flips.items() if not position <= at < end}
        _apply(self.data, position, written)

    def persist(self, change: tuple[int, bytes | None]) -> None:
        _apply(self._synced, *change)

    def lose_power(self, random: Random | None) -> None:
        if random is not None and self.unsynced:
            kept = self.unsynced[: random.randint(0, len(self.unsynced))]
            if kept and (written := kept[-1][1]) and random.random() < 0.5:
                kept[-1] = (kept[-1][0], written[: random.randrange(len(written))])
            if kept and random.random() < 0.2:
                # Pages are written back in any order, which leaves holes.
                del kept[random.randrange(len(kept))]
            for change in kept:
                self.persist(change)
        self.data, self.unsynced = bytearray(self._synced), []


def _apply(data: bytearray, position: int, written: bytes | None) -> None:
    if position > len(data):
        data += bytes(position - len(data))
    if written is None:
        del data[position:]
    else:
        data[position : position + len(written)] = written


class _Directory(_Node[dict[str, "_Content | _Directory | None"]]):
    """A change maps names to what they now lead to. A rename is one change of two names."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[str, _Content | _Directory] = {}
        self._synced: dict[str, _Content | _Directory] = {}

    def change(self, names: dict[str, "_Content | _Directory | None"]) -> None:
        self.unsynced.append(names)
        _relink(self.entries, names)

    def persist(self, change: dict[str, "_Content | _Directory | None"]) -> None:
        _relink(self._synced, change)

    def lose_power(self, random: Random | None) -> None:
        for change in self.unsynced[: random.randint(0, len(self.unsynced)) if random else 0]:
            self.persist(change)
        self.entries, self.unsynced = dict(self._synced), []
        for child in self.entries.values():
            child.lose_power(random)


def _relink(
    entries: dict[str, _Content | _Directory], names: dict[str, _Content | _Directory | None]
) -> None:
    for name, target in names.items():
        if target is None:
            entries.pop(name, None)
        else:
            entries[name] = target


def _size_of(entry: _Content | _Directory | None) -> int:
    if isinstance(entry, _Directory):
        return sum(map(_size_of, entry.entries.values()))
    return 0 if entry is None else len(entry.data) + entry.allocated


class Drive:
    """What outlives a machine's processes."""

    def __init__(self, random: Random, note: Callable[[bytes], None] = lambda _: None) -> None:
        self.random = random
        self.note = note
        self.root = _Directory()
        self.longest_sync = 0.003
        self.bytes_left: int | None = None
        """How many more bytes can be written before the disk is full."""
        self.bytes_read = 0
        self.shows_flips = True
        self.locks: dict[str, SimulatedDisk] = {}

    def lose_power(self, *, torn: bool) -> None:
        """Lose everything unsynced; or with `torn`, an arbitrary part of it."""
        self.root.lose_power(self.random if torn else None)

    def wipe(self) -> None:
        self.root, self.bytes_left = _Directory(), None

    def flip(self, path: str, position: int, bit: int = 0) -> None:
        content = self.find(path)
        assert isinstance(content, _Content) and position < len(content.data)
        content.flips[position] = 1 << bit

    def flips_under(self, path: str) -> list[tuple[str, int]]:
        found = self.find(path)
        if isinstance(found, _Content):
            return [(path, each) for each in found.flips if each < len(found.data)]
        names = found.entries if found else ()
        return [flip for name in names for flip in self.flips_under(f"{path}/{name}")]

    @contextmanager
    def as_written(self) -> Iterator[None]:
        """For the checker, which must see through flipped bits."""
        self.shows_flips = False
        try:
            yield
        finally:
            self.shows_flips = True

    def give_back(self, size: int) -> None:
        if self.bytes_left is not None:
            self.bytes_left += size

    def find(self, path: str) -> _Content | _Directory | None:
        found: _Content | _Directory | None = self.root
        for name in filter(None, path.split("/")):
            found = found.entries.get(name) if isinstance(found, _Directory) else None
        return found


class SimulatedFile:
    def __init__(self, disk: "SimulatedDisk", path: str, content: _Content) -> None:
        self.generation = 0
        self._disk = disk
        self._path = path
        self._content = content

    def size(self) -> int:
        return _size_of(self._content)

    def read(self, position: int, length: int) -> bytes:
        data, drive = self._content.data[position : position + length], self._disk.drive
        for flipped, bits in self._content.flips.items() if drive.shows_flips else ():
            if 0 <= flipped - position < len(data):
                data[flipped - position] ^= bits
        drive.bytes_read += len(data)
        return bytes(data)

    def write(self, position: int, data: Bytes) -> None:
        drive = self._disk.drive
        written, size = bytes(data), self.size()
        if drive.bytes_left is not None:
            written = written[: max(size + drive.bytes_left - position, 0)]
        drive.note(written)
        if written:
            self._content.change(position, written)
        drive.give_back(size - self.size())
        if len(written) < len(data):
            if not self._disk.on_full(self._path, len(data)):
                raise DiskFull(f"cannot write {self._path}: No space left on device")
            self.write(position, data)

    def truncate(self, size: int) -> None:
        self.generation += 1
        self._disk.drive.note(size.to_bytes(8))
        self._disk.drive.give_back(max(self.size() - size, 0))
        self._content.change(size, None)

    def close(self) -> None:
        self.generation += 1


class SimulatedDisk:
    """One process's access to a drive."""

    def __init__(self, drive: Drive) -> None:
        self._drive: Drive | None = drive
        self.on_full: Callable[[str, int], bool] = lambda _path, _size: False

    @property
    def drive(self) -> Drive:
        if self._drive is None:
            raise DiskError("the process has ended")
        return self._drive

    def revoke(self) -> None:
        drive, self._drive = self.drive, None
        drive.locks = {path: holder for path, holder in drive.locks.items() if holder is not self}

    def open(self, path: str) -> SimulatedFile:
        directory, name = self._split(path)
        if name not in directory.entries:
            directory.change({name: _Content()})
        content = directory.entries[name]
        if not isinstance(content, _Content):
            raise DiskError(f"cannot open {path}: Is a directory")
        return SimulatedFile(self, path, content)

    def exists(self, path: str) -> bool:
        return self.drive.find(path) is not None

    def names(self, directory: str) -> list[str]:
        return sorted(self._directory(directory).entries)

    def make_directory(self, path: str) -> None:
        if not self.exists(path):
            self.make_directory(path.rpartition("/")[0])
            directory, name = self._split(path)
            directory.change({name: _Directory()})
        self._directory(path)

    def rename(self, source: str, target: str) -> None:
        (directory, old), (destination, new) = self._split(source), self._split(target)
        assert directory is destination, "nodes rename only within a directory"
        if old not in directory.entries:
            raise DiskError(f"cannot rename {source}: No such file or directory")
        self.drive.give_back(_size_of(directory.entries.get(new)))
        directory.change({old: None, new: directory.entries[old]})

    def remove(self, path: str) -> None:
        if self.exists(path):
            directory, name = self._split(path)
            self.drive.give_back(_size_of(directory.entries[name]))
            directory.change({name: None})

    async def discard(self, path: str) -> None:
        await self._take_time()
        self.remove(path)

    def sync_now(self, path: str) -> None:
        if (found := self.drive.find(path)) is not None:
            found.sync_through(found.change_count)

    async def sync(self, paths: Sequence[str], *, urgent: bool = False) -> None:
        for path in paths:
            if (found := self.drive.find(path)) is not None:
                # What is written while the call runs may miss it.
                count = found.change_count
                await self._take_time()
                found.sync_through(count)

    def allocate(self, path: str, size: int) -> None:
        drive, content = self.drive, self.open(path)._content
        if drive.bytes_left is not None and size - content.allocated > drive.bytes_left:
            raise DiskFull(f"cannot allocate {path}: No space left on device")
        drive.give_back(content.allocated - size)
        content.allocated = size

    def preallocate(self, path: str, size: int) -> None:
        """Where a file's bytes lie makes no difference here."""

    def space(self, directory: str) -> tuple[int, int]:
        left = self.drive.bytes_left
        return CAPACITY, CAPACITY if left is None else left

    def lock(self, path: str) -> bool:
        self.open(path)
        taken = path in self.drive.locks
        self.drive.locks.setdefault(path, self)
        return not taken

    async def _take_time(self) -> None:
        await asyncio.sleep(self.drive.random.uniform(0.0001, self.drive.longest_sync))

    def _directory(self, path: str) -> _Directory:
        found = self.drive.find(path)
        if not isinstance(found, _Directory):
            raise DiskError(f"{path} is not a directory")
        return found

    def _split(self, path: str) -> tuple[_Directory, str]:
        parent, _, name = path.rpartition("/")
        return self._directory(parent), name
