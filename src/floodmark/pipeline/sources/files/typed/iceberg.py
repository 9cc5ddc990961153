"""An Iceberg table's current rows, through pyiceberg, which knows its snapshots and deletions."""

import re
from typing import Any

from floodmark.errors import FloodmarkError
from floodmark.pipeline.lakehouse.iceberg import require
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.input_file import InputFile, TableVersion
from floodmark.pipeline.sources.files.streams import read_errors

KIND = "Iceberg"


def latest_version(folder: Location, base: str | None) -> InputFile:
    """Every pass reads this version, whatever is committed meanwhile."""
    with read_errors(InputFile(folder.address, 0, 0)):
        name = _newest_metadata(folder)
        metadata = _table(folder, name).metadata
    version = TableVersion(
        KIND, str(metadata.table_uuid), metadata.current_snapshot_id or 0, folder, name
    )
    return InputFile(folder.address, 0, metadata.last_updated_ms, base, table=version)


def read(version: TableVersion) -> Any:
    return _table(version.folder, version.file).scan().to_arrow_batch_reader()


def _table(folder: Location, name: str) -> Any:
    require(f"{folder} is an Iceberg table, and reading it")
    from floodmark.pipeline.lakehouse.iceberg_folder import FolderCatalog

    return FolderCatalog(folder).table_at(folder / "metadata" / name)


def _newest_metadata(folder: Location) -> str:
    """A catalog's files are numbered too, but a commit that it refused may have left one."""
    matches = (
        re.fullmatch(r"v?(\d+)(?:-[\w-]+)?\.metadata\.json", each)
        for each in (folder / "metadata").names()
    )
    numbered = [(int(each[1]), each[0]) for each in matches if each]
    highest = max((number for number, _ in numbered), default=0)
    newest = [name for number, name in numbered if number == highest]
    if len(newest) != 1:
        raise FloodmarkError(
            f"{folder} is an Iceberg table, and only its catalog knows which version is current"
        )
    return newest[0]
