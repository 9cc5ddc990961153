"""Folders whose files belong to a table. Only the table's log says which of them count."""

import enum
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError
from floodmark.pipeline.lakehouse import within_reach
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.typed import delta, iceberg
from floodmark.pipeline.spark.filesystems import locate


class Kind(enum.StrEnum):
    DELTA = "a Delta table"
    ICEBERG = "an Iceberg table"
    HUDI = "a Hudi table"
    STREAM = "the output of a Spark stream"


_LOG_FOLDERS = {"_delta_log": Kind.DELTA, ".hoodie": Kind.HUDI, "_spark_metadata": Kind.STREAM}


class Table(NamedTuple):
    kind: Kind
    folder: Location


class TableFinder:
    """Looks at each folder once."""

    def __init__(self) -> None:
        self._around: dict[str, Table | None] = {}

    def around(self, folder: Location) -> Table | None:
        """Return the table that is this folder, or holds it."""
        if folder.address not in self._around:
            is_root = folder.parent.address == folder.address
            outer = None if is_root else self.around(folder.parent)
            self._around[folder.address] = outer or _table_at(folder)
        return self._around[folder.address]


def with_tables_resolved(
    spark: SparkSession, finder: TableFinder, named: Location, files: Iterable[InputFile]
) -> Iterator[InputFile]:
    """Of the files at or under `named`, replace those of a table by what its log holds."""
    by_folder: dict[str, list[InputFile]] = {}
    for file in files:
        by_folder.setdefault(file.address.rpartition("/")[0] + "/", []).append(file)
    tables: dict[str, tuple[Table, list[InputFile]]] = {}
    for address, inside in by_folder.items():
        if (table := finder.around(locate(spark, address))) is None:
            yield from inside
        else:
            tables.setdefault(table.folder.address, (table, []))[1].extend(inside)

    for (kind, folder), inside in tables.values():
        if kind is Kind.STREAM:
            yield from _committed(folder, inside)
        elif kind is Kind.HUDI:
            raise FloodmarkError(
                f"{folder} is {kind}, which cannot be read: its files hold old and deleted rows "
                "too. Save its current rows as Parquet"
            )
        elif folder.is_within(named):
            reader = delta if kind is Kind.DELTA else iceberg
            yield reader.latest_version(within_reach(folder), inside[0].base)
        else:
            raise FloodmarkError(
                f"{named} is part of {kind}, whose files hold old and deleted rows too: "
                f"name the table, {folder}"
            )


def _table_at(folder: Location) -> Table | None:
    # A folder above the input need not be readable.
    with suppress(FloodmarkError):
        for name, kind in _LOG_FOLDERS.items():
            if (folder / name).is_folder():
                return Table(kind, folder)
        metadata = folder / "metadata"
        if metadata.is_folder() and any(".metadata.json" in name for name in metadata.names()):
            return Table(Kind.ICEBERG, folder)
    return None


def _committed(folder: Location, files: list[InputFile]) -> list[InputFile]:
    """Leave out what failed tasks and unfinished batches have written.

    The log has a file for each batch, and every so often one that repeats all before it. Names are
    compared, since its addresses no longer hold once the folder has moved.
    """
    log = folder / "_spark_metadata"
    batches = [name for name in log.names() if name.removesuffix(".compact").isdecimal()]
    names = set()
    for batch in sorted(batches, key=lambda name: -int(name.removesuffix(".compact"))):
        version, *entries = (log / batch).read_bytes().splitlines() or [b""]
        if version != b"v1":
            raise FloodmarkError(f"{folder} is {Kind.STREAM}, and its log {batch} cannot be read")
        names |= {unquote(json.loads(each)["path"].rpartition("/")[2]) for each in entries}
        if batch.endswith(".compact"):
            break
    return [file for file in files if file.address.rpartition("/")[2] in names]
