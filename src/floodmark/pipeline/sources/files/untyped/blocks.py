"""A file's data rows, some thousands at a time, as columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow
import pyarrow.compute

from floodmark.pipeline.sources.files.untyped.csv_format import CsvParser
from floodmark.pipeline.sources.files.untyped.rows import BLANK, Row, data_rows
from floodmark.pipeline.sources.files.untyped.table_file import TableFile

_CELLS_IN_A_BLOCK = 400_000
_BYTES_IN_A_BLOCK = 16 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Block:
    """All but `bad` are about the good rows."""

    numbers: Sequence[int]
    contents: Sequence[bytes]
    columns: dict[str, Any]
    bad: Sequence[Row] = ()

    def last_good_rows(self, count: int) -> list[Row]:
        columns = self.columns.values()
        return [
            Row(self.numbers[at], [each[at].as_py() for each in columns], self.contents[at])
            for at in range(-min(count, len(self.numbers)), 0)
        ]


@dataclass(frozen=True, slots=True)
class BlockReader:
    table: TableFile
    max_bytes: int | None
    end: int | None
    """The number of the first row that is no longer data."""

    def of_rows(self, rows: Iterator[Row]) -> Iterator[Block]:
        while some := list(itertools.islice(rows, self._max_rows())):
            yield self._checked(some)

    def of_csv(self, parser: CsvParser) -> Iterator[Block]:
        while True:
            above_data = self.table.header.first_data_row - parser.next_number
            count = above_data if above_data > 0 else self._max_rows()
            if not (lines := parser.next_lines(count, _BYTES_IN_A_BLOCK)):
                return
            numbers = range(parser.next_number, parser.next_number + len(lines))
            if above_data <= 0 and (columns := self._plain_columns(numbers, lines)):
                parser.skip()
                yield self._block(numbers, lines, columns)
            else:
                yield self._checked(parser.rows())

    def _max_rows(self) -> int:
        return _CELLS_IN_A_BLOCK // len(self.table.names) + 1

    def _plain_columns(self, numbers: range, lines: list[bytes]) -> list[Any] | None:
        """Return None unless each line is a good row, as `data_rows` would find."""
        table, width = self.table, len(self.table.header.names)
        assert table.dialect is not None
        nothing = BLANK.encode() + b",;" + table.separator.encode()
        if (
            table.header.places[-1] >= width
            or table.encoding not in (None, "utf-8")
            or (self.end is not None and numbers[-1] >= self.end)
            or (self.max_bytes is not None and max(map(len, lines)) > self.max_bytes)
            or table.separator.join(table.header.written).encode() in lines
            or not all(line.strip(nothing) for line in lines)
        ):
            return None
        return table.dialect.plain_columns(lines, width)

    def _checked(self, rows: Iterable[Row]) -> Block:
        good, bad = list[Row](), list[Row]()
        for row in data_rows(rows, self.table.header, self.max_bytes):
            if self.end is None or row.number < self.end:
                (bad if row.problem else good).append(row)
        width = len(self.table.header.names)
        cells = pyarrow.array(
            list(itertools.chain.from_iterable(row.cells for row in good)), "string"
        )
        by_row = pyarrow.FixedSizeListArray.from_arrays(cells, width)
        columns = [pyarrow.compute.list_element(by_row, place) for place in range(width)]
        return self._block(
            [row.number for row in good], [row.content for row in good], columns, bad
        )

    def _block(
        self,
        numbers: Sequence[int],
        contents: Sequence[bytes],
        columns: list[Any],
        bad: Sequence[Row] = (),
    ) -> Block:
        constants = (pyarrow.repeat(value, len(numbers)) for value in self.table.folder_values)
        return Block(
            numbers, contents, dict(zip(self.table.names, [*columns, *constants], strict=True)), bad
        )
