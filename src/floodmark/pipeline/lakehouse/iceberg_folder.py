"""An Iceberg table that stands alone in a folder, laid out as Iceberg's Hadoop catalog does it.

Version N is the file `metadata/vN.metadata.json`, and whoever creates it has committed.
`version-hint.text` follows a moment later, and may lag.
"""

import os
from contextlib import suppress
from typing import Any

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

from floodmark.errors import FloodmarkError
from floodmark.pipeline.lakehouse.iceberg import file_io
from floodmark.pipeline.location import Location

HINT = "metadata/version-hint.text"


class FolderCatalog(NoopCatalog):
    def __init__(self, folder: Location) -> None:
        super().__init__("folder")
        self.folder = folder

    def load_table(self, identifier: Any) -> Table:
        if not (number := self.current_number()):
            raise NoSuchTableError(str(self.folder))
        return self.table_at(self._file(number))

    def table_at(self, file: Location) -> Table:
        metadata = TableMetadataUtil.parse_raw(file.read_bytes().decode())
        if _path_of(metadata.location) != _path_of(self.folder.address):
            raise FloodmarkError(
                f"the Iceberg table in {self.folder} names its files at {metadata.location}: use "
                "it there"
            )
        return Table(("folder", "table"), metadata, str(file), file_io(self.folder), self)

    def create_table(self, identifier: Any, schema: Any, *_: Any, **options: Any) -> Table:
        metadata = new_table_metadata(
            schema,
            options["partition_spec"],
            UNSORTED_SORT_ORDER,
            str(self.folder),
            dict(options["properties"]),
        )
        if self.current_number() or not self._publish(1, metadata):
            raise TableAlreadyExistsError(str(self.folder))
        return self.load_table(identifier)

    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        """It succeeds only on the very version that the table was loaded at."""
        if str(base := self._file(number := self.current_number())) != table.metadata_location:
            raise CommitFailedException("the table has changed")
        metadata = update_table_metadata(
            self.table_at(base).metadata, updates, metadata_location=str(base)
        )
        if not self._publish(number + 1, metadata):
            raise CommitFailedException("the table has changed")
        return CommitTableResponse.model_construct(
            metadata=metadata, metadata_location=str(self._file(number + 1))
        )

    def current_number(self) -> int:
        """Return 0 if there is no such table."""
        number = self._hinted()
        if not self._file(number).exists():
            names = (
                each.removeprefix("v").removesuffix(".metadata.json")
                for each in (self.folder / "metadata").names()
            )
            number = max((int(each) for each in names if each.isdecimal()), default=0)
        while self._file(number + 1).exists():
            number += 1
        return number

    def mend_hint(self) -> None:
        """Most readers go by the hint alone, which a kill may have left behind."""
        while (number := self.current_number()) != self._hinted() and number:
            (self.folder / HINT).write_text(str(number))

    def _publish(self, number: int, metadata: Any) -> bool:
        if not self._file(number).create(metadata.model_dump_json().encode()):
            return False
        # Old versions are deleted, so a writer that stalled for long could create one of those.
        if number > 1 and not self._file(number - 1).exists():
            self._file(number).delete()
            return False
        self.mend_hint()
        return True

    def _hinted(self) -> int:
        with suppress(ValueError, FloodmarkError):
            return int((self.folder / HINT).read_bytes())
        return 0

    def _file(self, number: int) -> Location:
        return self.folder / f"metadata/v{number}.metadata.json"


def _path_of(address: str) -> str:
    scheme, colon, rest = address.partition(":/")
    return (
        os.path.realpath(f"/{rest}" if colon else address)
        if not colon or scheme == "file"
        else rest.strip("/")
    )
