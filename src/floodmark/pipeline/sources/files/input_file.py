"""One input: a file, a member of a ZIP archive, or a version of a table."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from floodmark.pipeline.location import HIDDEN_PREFIXES, Location

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# What office programs, Windows and Hadoop leave beside the files that they handle.
_LOCK_PREFIX = "~$"
_UNFINISHED_ENDING = "._COPYING_"
_WINDOWS_NAMES = ("thumbs.db", "desktop.ini")


class TableVersion(NamedTuple):
    kind: str
    id: str
    number: int
    folder: Location
    file: str = ""
    """The name of Iceberg's metadata."""


@dataclass(frozen=True, order=True, slots=True)
class InputFile:
    address: str
    size: int
    modified: int  # in milliseconds since the epoch
    base: str | None = field(default=None, compare=False)
    """The folder or file that the user named."""
    member: str | None = field(default=None, compare=False)
    table: TableVersion | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.address.removeprefix("file:") + (f"/{self.member}" if self.member else "")

    @property
    def is_local(self) -> bool:
        return self.address.startswith("file:")

    def folder_columns(self) -> dict[str, str | None]:
        """Return the `name=value` folders below the base, and those that lead straight to it."""
        path = self.address + (f"/{self.member}" if self.member else "")
        folders = path.split("/")[:-1]
        depth = len((self.base or self.address).split("/"))
        above = itertools.takewhile(lambda folder: "=" in folder, reversed(folders[:depth]))
        pairs = (each.partition("=") for each in [*reversed(list(above)), *folders[depth:]])
        return {
            unquote(name): None if value == _HIVE_NULL else unquote(value)
            for name, equals, value in pairs
            if name and equals
        }


def is_lock_file(path: str) -> bool:
    return path.rpartition("/")[2].startswith(_LOCK_PREFIX)


def is_hidden(name: str) -> bool:
    return (
        name.startswith(HIDDEN_PREFIXES)
        or is_lock_file(name)
        or name.endswith(_UNFINISHED_ENDING)
        or name.lower() in _WINDOWS_NAMES
    )


def is_hidden_folder(name: str) -> bool:
    """A table may be partitioned by a column whose name begins with an underscore."""
    return is_hidden(name) and not (name.startswith("_") and "=" in name)
