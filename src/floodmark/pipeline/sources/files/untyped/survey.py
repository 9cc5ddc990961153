"""The first pass: count the rows, the bad ones, and the forms of each column's values."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.tasks import (
    RESULTS,
    Batches,
    Part,
    as_result,
    first_rows,
    results_of,
)
from floodmark.pipeline.sources.files.untyped.forms import Forms
from floodmark.pipeline.sources.files.untyped.layouts import without_quoting
from floodmark.pipeline.sources.files.untyped.passes import PartRows, RowReader
from floodmark.pipeline.sources.files.untyped.rows import Row, totals_label
from floodmark.pipeline.sources.files.untyped.table_file import TableFile


@dataclass(slots=True)
class Survey:
    """Of a file, or of one task's part of it."""

    columns: dict[str, Forms] = field(default_factory=dict)
    good: int = 0
    bad: int = 0
    first_bad: Row | None = None
    longest: int = 0
    last: Row | None = None
    """It is not counted yet, since it may be a row of totals."""
    rows_read: int = 0
    rows_spanning_lines: int = 0
    windows_lines: int = 0
    ended_in_quotes: bool = False

    def add(self, table: TableFile, rows: Iterable[Row]) -> None:
        for block in table.blocks(rows):
            good = [row for row in block if row.problem is None]
            self.good += len(good)
            self.bad += len(block) - len(good)
            if len(good) < len(block):
                self._note_bad(next(row for row in block if row.problem is not None))
            if good:
                self.longest = max(self.longest, max(len(row.content) for row in good))
                for name, cells in table.columns(good).items():
                    self.columns.setdefault(name, Forms()).add(cells)

    def count_last(self, table: TableFile) -> None:
        self.add(table, [self.last] if self.last else [])
        self.last = None

    def extend(self, table: TableFile, later: "Survey") -> None:
        if later.last is not None:
            self.count_last(table)
            self.last = later.last
        for name, forms in later.columns.items():
            self.columns.setdefault(name, Forms()).update(forms)
        if later.first_bad is not None:
            self._note_bad(later.first_bad)
        self.good += later.good
        self.bad += later.bad
        self.longest = max(self.longest, later.longest)
        self.rows_spanning_lines += later.rows_spanning_lines
        self.windows_lines += later.windows_lines

    def _note_bad(self, row: Row) -> None:
        if self.first_bad is None or row.number < self.first_bad.number:
            self.first_bad = row


def survey_files(scan: FileScan, reader: RowReader) -> tuple[RowReader, list[Survey]]:
    """Return the reader as the files have turned out to need it, and each file's survey."""
    unquoted = replace(reader, tables=list(map(without_quoting, reader.tables)))
    if scan.options.quote is not None or unquoted == reader:
        return _survey(scan, reader)

    # Many programs separate by tabs and quote nothing, so a value may begin with a quote.
    first, second = (unquoted, reader) if scan.conventions.tabs_are_unquoted else (reader, unquoted)
    ranks = [rank for rank, table in enumerate(reader.tables) if table != unquoted.tables[rank]]

    def doubtful_rows(outcome: tuple[RowReader, list[Survey]]) -> int:
        return sum(outcome[1][rank].bad + outcome[1][rank].rows_spanning_lines for rank in ranks)

    outcome = _survey(scan, first)
    return (
        min(outcome, _survey(scan, second), key=doubtful_rows)
        if doubtful_rows(outcome)
        else outcome
    )


def _survey(scan: FileScan, reader: RowReader) -> tuple[RowReader, list[Survey]]:
    """Tasks take their first lines to begin rows. That holds if no earlier part ends in quotes."""
    parts: dict[Part, Survey] = dict(results_of(reader.map(scan, _survey_part, RESULTS)))
    if unsplit := _split_wrongly(reader.tables, parts):
        reader = replace(reader, unsplit=unsplit)
        parts = {part: survey for part, survey in parts.items() if part.rank not in unsplit}
        parts.update(results_of(reader.map(scan, _survey_part, RESULTS, sorted(unsplit))))

    firsts = first_rows({part: survey.rows_read for part, survey in parts.items()})
    surveys = [Survey() for _ in reader.tables]
    for part in sorted(parts):
        for row in filter(None, (parts[part].first_bad, parts[part].last)):
            row.number += firsts[part]
        surveys[part.rank].extend(reader.tables[part.rank], parts[part])
    return replace(reader, first_rows=firsts), surveys


def _split_wrongly(tables: Sequence[TableFile], parts: dict[Part, Survey]) -> frozenset[int]:
    return frozenset(
        part.rank
        for part, following in itertools.pairwise(sorted(parts))
        if following.rank == part.rank
        and (
            parts[part].ended_in_quotes
            or (part.start == 0 and parts[part].rows_read < tables[part.rank].header.first_data_row)
        )
    )


def _survey_part(task: PartRows) -> Batches:
    """The rows in the result are numbered from 0 within the part."""
    survey = Survey()

    def all_but_last() -> Iterable[Row]:
        for row in task.rows:
            # A row of totals often has too few fields. Other bad rows may follow it.
            if row.problem is not None and totals_label(row) is None:
                yield row
                continue
            if survey.last is not None:
                yield survey.last
            survey.last = row

    survey.add(task.table, all_but_last())
    for row in filter(None, (survey.first_bad, survey.last)):
        row.number -= task.first
    if parser := task.parser:
        survey.rows_read, survey.rows_spanning_lines = parser.rows_read, parser.rows_spanning_lines
        survey.windows_lines, survey.ended_in_quotes = (
            parser.decoder.windows_lines,
            parser.ended_in_quotes,
        )
    return as_result((task.part, survey))
