"""A Delta table's current rows, through deltalake, which knows its log and deletion vectors."""

from typing import Any

import pyarrow

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.input_file import InputFile, TableVersion
from floodmark.pipeline.sources.files.streams import read_errors


def latest_version(address: str, base: str | None) -> InputFile:
    """Every pass reads this version, whatever is committed meanwhile."""
    with read_errors(InputFile(address, 0, 0)):
        table = _deltalake(address).DeltaTable(address.removeprefix("file:"))
        committed = sum(each.get("timestamp") or 0 for each in table.history(1)) or table.version()
        version = TableVersion(table.metadata().id, table.version())
    return InputFile(address, 0, committed, base, delta=version)


def read(file: InputFile) -> Any:
    assert file.delta is not None
    deltalake = _deltalake(file.address)
    table = deltalake.DeltaTable(file.address.removeprefix("file:"), file.delta.number)
    rows = deltalake.QueryBuilder().register("input", table).execute("SELECT * FROM input")
    return pyarrow.RecordBatchReader.from_stream(rows)


def _deltalake(address: str) -> Any:
    try:
        import deltalake
    except ImportError:
        raise FloodmarkError(
            f"{address.removeprefix('file:')} is a Delta table, and reading it needs deltalake: "
            "pip install 'floodmark[delta]'"
        ) from None
    return deltalake
