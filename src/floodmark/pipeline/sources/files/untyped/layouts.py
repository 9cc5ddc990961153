"""Look at the first rows of each file, and line up the columns of all."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from floodmark.errors import UsageError
from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.sources.files.column_names import absence_notes, matching
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import FileOptions, Format
from floodmark.pipeline.sources.files.scan import FileScan, by_file
from floodmark.pipeline.sources.files.streams import Stream, opened
from floodmark.pipeline.sources.files.tasks import (
    RESULTS,
    Batches,
    as_result,
    map_files,
    results_of,
)
from floodmark.pipeline.sources.files.text import lines_of
from floodmark.pipeline.sources.files.untyped.csv_format import Dialect
from floodmark.pipeline.sources.files.untyped.dialects import find_dialect
from floodmark.pipeline.sources.files.untyped.header import SAMPLE_ROWS, find_layout
from floodmark.pipeline.sources.files.untyped.rows import Row
from floodmark.pipeline.sources.files.untyped.table_file import WORKBOOK, TableFile
from floodmark.pipeline.sources.files.untyped.workbook import Sheet


@dataclass(slots=True)
class Layouts:
    tables: list[TableFile] = field(default_factory=list)
    """By rank."""
    names: list[str] = field(default_factory=list)
    sheets: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)


class _SheetHead(NamedTuple):
    name: str
    passed_over: list[str]
    rows: list[Row]


def find_layouts(scan: FileScan) -> Layouts:
    result, columns = Layouts(), scan.column_names()
    sheets = _heads_of_sheets(scan)
    result.sheets = {rank: each.name for rank, each in sheets.items()}
    notes, questions, declared = {}, {}, _names_by_place(scan)
    match_columns = functools.cache(columns.add)
    for rank, file in enumerate(scan.files):
        dialect, encoding, rows = (
            (None, None, sheets[rank].rows) if rank in sheets else _head_of_csv(scan, rank)
        )
        layout = find_layout(file, rows, scan.options, declared)
        notes[rank], questions[rank] = layout.notes, layout.questions
        if rank in sheets and (others := sheets[rank].passed_over):
            layout.notes.append(
                f"sheet {result.sheets[rank]!r} is read, and not {listed(others)}; see --sheet."
            )
        own = layout.header.names
        folders = {
            name: value for name, value in file.folder_columns().items() if not matching(name, own)
        }
        names = match_columns((*own, *folders))
        if (
            scan.schema is not None
            and not layout.questions
            and not set(names) <= set(scan.schema.names)
        ):
            raise UsageError(
                f"--schema has the columns {listed(scan.schema.names)}, "
                f"but {file} has {listed(own)}"
            )
        values = tuple(value or "" for value in folders.values())
        result.tables.append(TableFile(file, layout.header, names, values, dialect, encoding))

    result.questions = by_file(scan.files, questions)
    result.names = columns.names if scan.schema is None or result.questions else scan.schema.names
    absent = {
        rank: absence_notes(result.names, each.names) for rank, each in enumerate(result.tables)
    }
    result.notes = [*by_file(scan.files, notes), *by_file(scan.files, absent)]
    return result


def without_quoting(table: TableFile) -> TableFile:
    """Return the table as it is if its quotes are text. A header in quotes shows they are not.

    With one column, no line could show that it continues a quoted value.
    """
    if (
        table.dialect is None
        or table.separator != "\t"
        or table.header.is_quoted
        or len(table.header.names) == 1
    ):
        return table
    return replace(table, dialect=replace(table.dialect, quote=None))


def _names_by_place(scan: FileScan) -> list[str]:
    folders = {name for file in scan.files for name in file.folder_columns()}
    return [name for name in (scan.schema.names if scan.schema else ()) if name not in folders]


def _head_of_csv(scan: FileScan, rank: int) -> tuple[Dialect, str | None, list[Row]]:
    earlier = [each for each in scan.conventions.decimal_marks if each != WORKBOOK]
    encoding = scan.encoding_of(rank)
    with scan.open_text(rank) as stream:
        dialect, rows = find_dialect(
            lines_of(stream, encoding),
            encoding,
            scan.options,
            is_tsv=scan.format_of(rank) is Format.TSV,
            usual=earlier[0] if len(earlier) == 1 else ",",
        )
    return dialect, encoding, rows


def _heads_of_sheets(scan: FileScan) -> dict[int, _SheetHead]:
    """A workbook cannot be read in part, so that is left to tasks."""
    ranks = [rank for rank in range(len(scan.files)) if scan.format_of(rank) is Format.WORKBOOK]
    if not ranks:
        if scan.options.sheet is not None:
            raise UsageError(f"--sheet is for workbooks, and {scan.files[0]} is not one")
        return {}
    read = functools.partial(_head_of_sheet, scan.files, scan.options)
    return dict(results_of(map_files(scan, ranks, read, RESULTS)))


def _head_of_sheet(
    files: Sequence[InputFile], options: FileOptions, rank: int, remote: Stream | None
) -> Batches:
    with opened(files[rank], remote) as stream:
        sheet = Sheet(files[rank], stream, options)
        filled = (row for row in sheet.rows() if row.filled)
        rows = list(itertools.islice(filled, (options.header_row or 0) + SAMPLE_ROWS))
    return as_result((rank, _SheetHead(sheet.name, sheet.passed_over, rows)))
