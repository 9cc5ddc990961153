"""Loses what a node has not synced, as a power cut does.

The node notes in a ledger how much of each file is safe. The ledger is a file, since unsynced
bytes stay unsynced through kill -9 and a restart. It names files by inode, which a rename keeps.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from floodmark.runtime.real.disk import RealDisk, RealFile

FOUND, SAFE, CUT = "found", "safe", "cut"


class _NotedFile(RealFile):
    _disk: "NotingDisk"

    def truncate(self, size: int) -> None:
        self._disk.note(CUT, os.fstat(self.descriptor()).st_ino, size)
        super().truncate(size)


class NotingDisk(RealDisk):
    file_type = _NotedFile

    def __init__(self, ledger: Path) -> None:
        super().__init__()
        self._ledger = os.open(ledger, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)

    def note(self, kind: str, inode: int, size: int) -> None:
        os.write(self._ledger, f"{kind} {inode} {size}\n".encode())

    def open(self, path: str) -> RealFile:
        file = super().open(path)
        status = os.fstat(file.descriptor())
        # An empty file may have the inode of one that is gone.
        self.note(FOUND if status.st_size else SAFE, status.st_ino, status.st_size)
        return file

    def sync_now(self, path: str) -> None:
        before = _sizes([path])
        super().sync_now(path)
        self._note_synced(before)

    async def sync(self, paths: Sequence[str], *, urgent: bool = False) -> None:
        before = _sizes(paths)
        await super().sync(paths, urgent=urgent)
        self._note_synced(before)

    def _note_synced(self, sizes: dict[int, int]) -> None:
        for inode, size in sizes.items():
            self.note(SAFE, inode, size)


def _sizes(paths: Sequence[str]) -> dict[int, int]:
    sizes = {}
    for path in filter(os.path.isfile, paths):
        with suppress(FileNotFoundError):
            status = os.stat(path)
            sizes[status.st_ino] = status.st_size
    return sizes


def lose_unsynced(directory: Path, ledger: Path) -> None:
    """Cut each file of a dead node back to what was synced."""
    safe: dict[int, int] = {}
    for line in ledger.read_text().splitlines() if ledger.exists() else ():
        kind, inode, size = line.split()
        known = safe.get(int(inode), int(size))
        safe[int(inode)] = {FOUND: known, SAFE: int(size), CUT: min(known, int(size))}[kind]
    for path in filter(Path.is_file, directory.rglob("*")):
        status = path.stat()
        if (kept := safe.get(status.st_ino, status.st_size)) < status.st_size:
            os.truncate(path, kept)
