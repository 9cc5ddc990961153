"""The interface of a table format."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import Location

KEY = "_key"
"""The column by which rows are upserted."""
WORK_FOLDER = "_floodmark"
_OWN_NAME = re.compile(r"([0-9a-f]{12})(?:-m\d+\.avro|\.avro|\.floodmark\.parquet)\Z")


@dataclass(frozen=True, slots=True)
class DataFile:
    address: str
    """As Spark spells it."""
    size: int
    rows: int | None
    partition: tuple[str | None, ...]
    keys: tuple[str, str] | None = field(default=None, compare=False)
    """Bounds of the column KEY, if they are known."""
    native: Any = field(default=None, compare=False)
    """What the format needs to remove it; of a new file, its Parquet footer."""


class Marker(NamedTuple):
    """How far a job has come, as its table records it."""

    batches: int = 0
    plan: int = 0
    """A hash of the last one's plan, which tells a copy of the checkpoint from the original."""


@dataclass(frozen=True, slots=True)
class Change:
    schema: StructType
    partition_by: Sequence[str]
    added: Sequence[DataFile]
    removed: Sequence[DataFile] = ()
    replaces_all: bool = False
    """The types have changed in a way that the old files cannot follow."""


class Version(Protocol):
    """A table as it was when it was loaded."""

    schema: StructType
    partition_by: Sequence[str]
    retention_seconds: float
    """For how long the files of earlier versions are to stay."""

    def marker(self, job_id: str) -> Marker: ...

    def has_jobs(self) -> bool:
        """Return whether any job with a checkpoint has written to it."""

    def required_columns(self) -> Sequence[str]: ...

    def files(self) -> Sequence[DataFile]: ...

    def why_not_rewritable(self) -> str | None:
        """Return why reading its files by the columns' names would not give its rows."""

    def can_become(self, schema: StructType) -> bool:
        """Return whether its files can stay as they are under these types."""

    def names_in_use(self) -> set[str]:
        """Return the names of all files that must stay, beyond the retention."""


class Table(Protocol):
    keeps_partition_columns: bool
    """In the data files."""

    def __str__(self) -> str: ...

    def identity(self) -> str: ...

    def folder(self) -> Location | None:
        """None if only the table's catalog can say, once it has the table."""

    def load(self) -> Version | None: ...

    def recover(self) -> None:
        """Finish a commit that a kill has cut short."""

    def reserve(self, schema: StructType, partition_by: Sequence[str]) -> None:
        """Do what it takes for there to be a folder."""

    def place_of(self, name: str, partition: Sequence[tuple[str, str | None]]) -> Location: ...

    def commit(
        self, base: Version | None, change: Change, job_id: str, marker: Marker | None
    ) -> bool:
        """Return False, with no row changed, if the table is no longer as `base`.

        That is also so if this call had to create the table, or add columns to it, first.
        """

    def replace_files(self, base: Version, change: Change, job_id: str) -> bool:
        """As `commit`, for files that hold the same rows as those that they replace."""

    def tidy(self, base: Version, job_id: str) -> None:
        """Keep the format's own metadata from growing."""


def partition_text(value: object) -> str | None:
    """As Spark casts it."""
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def own_uuid(job_id: str) -> uuid.UUID:
    """Each file that a job makes has such an id in its name, which shows whose it is."""
    return uuid.UUID(uuid.uuid4().hex[:20] + job_id[:12])


def data_file_name(job_id: str) -> str:
    return f"part-{own_uuid(job_id)}.floodmark.parquet"


def is_made_by(job_id: str | None, name: str) -> bool:
    """Without an id, by any job."""
    found = _OWN_NAME.search(name)
    return found is not None and (job_id is None or found[1] == job_id[:12])


@contextmanager
def library_errors(subject: str) -> Iterator[None]:
    """The libraries, their catalogs and their stores each have errors of their own."""
    try:
        yield
    except FloodmarkError:
        raise
    except Exception as error:
        raise FloodmarkError(
            f"{subject}: {' '.join(str(error).split()) or type(error).__name__}"
        ) from error
