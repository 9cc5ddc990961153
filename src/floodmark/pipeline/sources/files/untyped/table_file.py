"""One CSV file or sheet, as tasks read it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow
import pyarrow.compute

from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.untyped.csv_format import Dialect
from floodmark.pipeline.sources.files.untyped.rows import Header, Row

WORKBOOK = "workbook"
"""Stands where a separator would."""
_CELLS_IN_A_BLOCK = 400_000
_BYTES_IN_A_BLOCK = 16 * 1024 * 1024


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

    def blocks(self, rows: Iterable[Row]) -> Iterator[list[Row]]:
        """Cut the rows into lists that are worth making columns of, and that fit in memory."""
        max_rows = _CELLS_IN_A_BLOCK // len(self.names) + 1
        block, size = [], 0
        for row in rows:
            block.append(row)
            size += len(row.content)
            if len(block) == max_rows or size > _BYTES_IN_A_BLOCK:
                yield block
                block, size = [], 0
        if block:
            yield block

    def columns(self, rows: list[Row]) -> dict[str, Any]:
        """Return the cells by the name of their column. A bad row's are empty."""
        width = len(self.header.names)
        empty = [""] * width
        cells = itertools.chain.from_iterable(empty if row.problem else row.cells for row in rows)
        table = pyarrow.FixedSizeListArray.from_arrays(pyarrow.array(list(cells), "string"), width)
        own = (pyarrow.compute.list_element(table, place) for place in range(width))
        constant = (pyarrow.repeat(value, len(rows)) for value in self.folder_values)
        return dict(zip(self.names, [*own, *constant], strict=True))
