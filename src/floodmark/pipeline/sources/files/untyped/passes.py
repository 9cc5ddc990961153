"""One pass over the data rows of CSV files and sheets, in Spark's tasks."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pyspark.sql import DataFrame

from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.streams import Stream, opened
from floodmark.pipeline.sources.files.tasks import Batches, Part, map_files, map_lines
from floodmark.pipeline.sources.files.text import Decoder
from floodmark.pipeline.sources.files.untyped.blocks import Block, BlockReader
from floodmark.pipeline.sources.files.untyped.csv_format import CsvParser
from floodmark.pipeline.sources.files.untyped.table_file import TableFile
from floodmark.pipeline.sources.files.untyped.workbook import Sheet


@dataclass(frozen=True, slots=True)
class PartBlocks:
    part: Part
    table: TableFile
    blocks: Iterable[Block]
    first: int = 1
    """The number that the part's first row was given."""
    parser: CsvParser | None = None


Task: TypeAlias = Callable[[PartBlocks], Batches]


@dataclass(frozen=True, slots=True)
class RowReader:
    """All that tasks must know to find the data rows. Each pass may learn more of it."""

    tables: Sequence[TableFile]
    options: FileOptions
    max_bytes: int | None
    unsplit: frozenset[int] = frozenset()
    """The ranks of files in which one task's share would begin inside a quoted value."""
    first_rows: Mapping[Part, int] = field(default_factory=dict)
    ends: Mapping[int, int] = field(default_factory=dict)
    """By rank, the row at which a file's data has ended, if it closes with totals."""

    def map(
        self, scan: FileScan, task: Task, columns: str, ranks: Iterable[int] | None = None
    ) -> DataFrame:
        tables = {rank: self.tables[rank] for rank in ranks or range(len(self.tables))}
        frames = []
        if encodings := {rank: each.encoding for rank, each in tables.items() if each.dialect}:
            read = functools.partial(self._read_csv, task)
            frames.append(map_lines(scan, encodings, read, columns, self.unsplit))
        if sheets := [rank for rank, each in tables.items() if each.dialect is None]:
            frames.append(
                map_files(scan, sheets, functools.partial(self._read_sheet, task), columns)
            )
        return functools.reduce(DataFrame.union, frames)

    def _read_csv(self, task: Task, part: Part, lines: Iterator[bytes]) -> Batches:
        table = self.tables[part.rank]
        assert table.dialect is not None
        # Until the parts before it are counted, a later part knows only that it is past the header.
        first = self.first_rows.get(part, table.header.first_data_row if part.start else 1)
        parser = CsvParser(lines, table.dialect, Decoder.for_lines(table.encoding), first)
        return task(PartBlocks(part, table, self._blocks(part.rank).of_csv(parser), first, parser))

    def _read_sheet(self, task: Task, rank: int, remote: Stream | None) -> Iterator[Any]:
        table, part = self.tables[rank], Part(rank)
        with opened(table.file, remote) as stream:
            rows = Sheet(table.file, stream, self.options).rows()
            yield from task(PartBlocks(part, table, self._blocks(rank).of_rows(rows)))

    def _blocks(self, rank: int) -> BlockReader:
        return BlockReader(self.tables[rank], self.max_bytes, self.ends.get(rank))
