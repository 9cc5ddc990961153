"""The first pass: count the rows, the bad ones, and the forms of each column's values."""

import itertools
from collections.abc import Sequence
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
from floodmark.pipeline.sources.files.untyped.blocks import Block
from floodmark.pipeline.sources.files.untyped.forms import Forms
from floodmark.pipeline.sources.files.untyped.layouts import without_quoting
from floodmark.pipeline.sources.files.untyped.passes import PartBlocks, RowReader
from floodmark.pipeline.sources.files.untyped.rows import Row
from floodmark.pipeline.sources.files.untyped.table_file import TableFile

# Enough for a row of totals and a footer.
_TAIL = 5


@dataclass(slots=True)
class Survey:
    """Of a file, or of one task's part of it."""

    columns: dict[str, Forms] = field(default_factory=dict)
    good: int = 0
    bad: int = 0
    first_bad: list[Row] = field(default_factory=list)
    """One at most."""
    tail: list[Row] = field(default_factory=list)
    """The last rows, good or bad."""
    longest: int = 0
    rows_read: int = 0
    rows_spanning_lines: int = 0
    windows_lines: int = 0
    ended_in_quotes: bool = False

    def add(self, block: Block) -> None:
        self.good += len(block.numbers)
        self.bad += len(block.bad)
        self.first_bad = [*self.first_bad, *block.bad][:1]
        last = [*self.tail, *block.bad[-_TAIL:], *block.last_good_rows(_TAIL)]
        self.tail = sorted(last, key=lambda row: row.number)[-_TAIL:]
        if block.numbers:
            self.longest = max(self.longest, *map(len, block.contents))
            for name, cells in block.columns.items():
                self.columns.setdefault(name, Forms()).add(cells)

    def extend(self, later: "Survey") -> None:
        for name, forms in later.columns.items():
            self.columns.setdefault(name, Forms()).update(forms)
        self.good += later.good
        self.bad += later.bad
        self.first_bad = [*self.first_bad, *later.first_bad][:1]
        self.tail = [*self.tail, *later.tail][-_TAIL:]
        self.longest = max(self.longest, later.longest)
        self.rows_spanning_lines += later.rows_spanning_lines
        self.windows_lines += later.windows_lines

    def renumber(self, shift: int) -> None:
        self.first_bad = [replace(row, number=row.number + shift) for row in self.first_bad]
        self.tail = [replace(row, number=row.number + shift) for row in self.tail]

    def forget(self, row: Row) -> None:
        """Take back a row of the tail, which has turned out not to be data."""
        if row.problem is None:
            self.good -= 1
            for forms, cell in zip(self.columns.values(), row.cells, strict=True):
                forms.remove(cell)
        else:
            self.bad -= 1
            self.first_bad = [each for each in self.first_bad if each != row]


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
        parts[part].renumber(firsts[part])
        surveys[part.rank].extend(parts[part])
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


def _survey_part(task: PartBlocks) -> Batches:
    """The rows in the result are numbered from 0 within the part."""
    survey = Survey()
    for block in task.blocks:
        survey.add(block)
    survey.renumber(-task.first)
    if parser := task.parser:
        survey.rows_read = parser.next_number - task.first
        survey.rows_spanning_lines = parser.rows_spanning_lines
        survey.windows_lines = parser.decoder.windows_lines
        survey.ended_in_quotes = parser.ended_in_quotes
    return as_result((task.part, survey))
