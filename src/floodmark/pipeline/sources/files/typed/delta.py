"""A Delta table's current rows, through deltalake, which knows its log and deletion vectors."""

from typing import Any

import pyarrow

from floodmark.errors import FloodmarkError
from floodmark.pipeline.lakehouse import delta as library
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.input_file import InputFile, TableVersion
from floodmark.pipeline.sources.files.streams import read_errors

KIND = "Delta"


def latest_version(folder: Location, base: str | None) -> InputFile:
    """Every pass reads this version, whatever is committed meanwhile."""
    with read_errors(InputFile(folder.address, 0, 0)):
        if (table := library.load(folder)) is None:
            raise FloodmarkError(f"cannot read {folder}: its Delta log has no commit")
        committed = sum(each.get("timestamp") or 0 for each in table.history(1)) or table.version()
        version = TableVersion(KIND, table.metadata().id, table.version(), folder)
    return InputFile(folder.address, 0, committed, base, table=version)


def read(version: TableVersion) -> Any:
    table = library.load(version.folder, version.number)
    rows = (
        library.required("reading")
        .QueryBuilder()
        .register("input", table)
        .execute("SELECT * FROM input")
    )
    return pyarrow.RecordBatchReader.from_stream(rows)
