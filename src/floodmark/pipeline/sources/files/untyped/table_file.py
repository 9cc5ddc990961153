"""One CSV file or sheet, as tasks read it."""

from dataclasses import dataclass

from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.untyped.csv_format import Dialect
from floodmark.pipeline.sources.files.untyped.rows import Header

WORKBOOK = "workbook"
"""Stands where a separator would."""


@dataclass(frozen=True, slots=True)
class TableFile:
    file: InputFile
    header: Header
    names: tuple[str, ...]
    """As the records spell them: the header's, and then those of `name=value` folders."""
    folder_values: tuple[str, ...]
    dialect: Dialect | None = None
    """None for a sheet."""
    encoding: str | None = None

    @property
    def separator(self) -> str:
        return WORKBOOK if self.dialect is None else self.dialect.separator
