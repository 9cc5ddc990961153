"""Tell a last row of totals from a row of data, by its label and by whether it adds up."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow.compute

from floodmark.pipeline.sources.files.options import DecimalMark, LastRow
from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.tasks import RESULTS, Batches, as_result, results_of
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Word, form_of
from floodmark.pipeline.sources.files.untyped.numbers import NumberForm, plain_number
from floodmark.pipeline.sources.files.untyped.passes import PartBlocks, RowReader
from floodmark.pipeline.sources.files.untyped.rows import Row, totals_label
from floodmark.pipeline.sources.files.untyped.survey import Survey
from floodmark.pipeline.sources.files.untyped.table_file import TableFile

# Without a label, a short sum of few rows may be a coincidence: 1, 2 and 3.
_MIN_UNLABELLED_ROWS = 3
_MIN_UNLABELLED_DIGITS = 3


@dataclass(slots=True)
class Totals:
    rows: dict[int, Row] = field(default_factory=dict)
    """By rank."""
    questions: dict[int, list[str]] = field(default_factory=dict)


@dataclass(slots=True)
class _Sums:
    """Over the rows above the last."""

    by_column: dict[tuple[str, DecimalMark], Decimal] = field(default_factory=dict)
    has_label: bool = False

    def add(self, name: str, mark: DecimalMark, amount: Decimal) -> None:
        self.by_column[name, mark] = self.by_column.get((name, mark), 0) + amount


def find_totals(scan: FileScan, reader: RowReader, surveys: Sequence[Survey]) -> Totals:
    lasts = {rank: survey.last for rank, survey in enumerate(surveys) if survey.last is not None}
    for rank, row in lasts.items():
        if row.problem is None:
            lasts[rank] = replace(row, cells=row.cells[: len(reader.tables[rank].header.names)])
    if scan.options.last_row is not None:
        return Totals(lasts if scan.options.last_row is LastRow.TOTALS else {})
    suspects = {
        rank: row
        for rank, row in lasts.items()
        if _may_be_totals(row, reader.tables[rank], surveys[rank])
    }
    totals = Totals()
    for rank, sums in _sums_above(scan, reader, suspects).items():
        row, survey = suspects[rank], surveys[rank]
        numbers = _numbers(row, reader.tables[rank])
        if (label := totals_label(row)) is None:
            if _adds_up_exactly(numbers, sums):
                totals.rows[rank] = row
        elif sums.has_label and not _adds_up(numbers, sums, survey.good):
            # Such a table has Total as one of its categories.
            continue
        elif _adds_up(numbers, sums, survey.good) or (not numbers and row.filled == 1):
            totals.rows[rank] = row
        elif numbers:
            totals.questions[rank] = [
                f"the last row, {row.number}, is called {label!r}, but the rows above do not "
                "add up to it; take out any subtotals, "
                "and give --last-row totals or --last-row data"
            ]
    return totals


def _may_be_totals(row: Row, table: TableFile, survey: Survey) -> bool:
    """It has a label, or nothing but numbers and a gap where no other row has one."""
    if totals_label(row) is not None:
        return survey.good > (row.problem is None) and len(table.header.names) > 1
    if survey.good <= _MIN_UNLABELLED_ROWS:
        return False
    forms = dict(zip(table.names, map(form_of, row.cells), strict=False))
    return all(
        isinstance(form, NumberForm) or form is Word.EMPTY for form in forms.values()
    ) and any(
        form is Word.EMPTY and sum(survey.columns[name].counts[each] for each in NO_VALUE) == 1
        for name, form in forms.items()
    )


def _numbers(row: Row, table: TableFile) -> list[tuple[Sequence[str], str]]:
    """Return each number with the columns that it may belong to. A short row does not tell."""
    return [
        (table.names if row.problem else [table.names[place]], cell.strip())
        for place, cell in enumerate(row.cells)
        if isinstance(form_of(cell), NumberForm)
    ]


def _differences(names: Sequence[str], text: str, sums: _Sums) -> list[tuple[Decimal, Decimal]]:
    """Return the number under each reading, with how far it is from a column's sum."""
    return [
        (Decimal(plain), abs(Decimal(plain) - total))
        for (name, mark), total in sums.by_column.items()
        if name in names and (plain := plain_number(text, mark))
    ]


def _adds_up(numbers: Sequence[tuple[Sequence[str], str]], sums: _Sums, count: int) -> bool:
    """One sum is enough, since other columns may show a mean. Each row may have been rounded."""

    def tolerance(number: Decimal) -> Decimal:
        last_place = Decimal(1).scaleb(int(number.as_tuple().exponent))
        return min(count * last_place / 2, abs(number) / 1000) + abs(number) / 10**12

    return any(
        difference <= tolerance(number)
        for each in numbers
        for number, difference in _differences(*each, sums)
    )


def _adds_up_exactly(numbers: Sequence[tuple[Sequence[str], str]], sums: _Sums) -> bool:
    digits = sum(len("".join(filter(str.isdigit, text)).strip("0")) for _, text in numbers)
    return digits >= _MIN_UNLABELLED_DIGITS and all(
        any(difference <= abs(number) / 10**12 for number, difference in _differences(*each, sums))
        for each in numbers
    )


def _sums_above(scan: FileScan, reader: RowReader, lasts: Mapping[int, Row]) -> dict[int, _Sums]:
    sums = {rank: _Sums() for rank in lasts}
    if lasts:
        task = functools.partial(_sum_part, lasts)
        above = replace(reader, totals_rows={rank: row.number for rank, row in lasts.items()})
        for rank, part in results_of(above.map(scan, task, RESULTS, lasts)):
            sums[rank].has_label |= part.has_label
            for (name, mark), amount in part.by_column.items():
                sums[rank].add(name, mark, amount)
    return sums


def _sum_part(lasts: Mapping[int, Row], task: PartBlocks) -> Batches:
    last, sums = lasts[task.part.rank], _Sums()
    label = totals_label(last)
    wanted = {name for names, _ in _numbers(last, task.table) for name in names}
    for block in task.blocks:
        for name, cells in block.columns.items():
            sums.has_label |= label in last.cells and cells.index(label).as_py() >= 0
            for each in pyarrow.compute.value_counts(cells).to_pylist() if name in wanted else ():
                for mark in DecimalMark:
                    if (text := each["values"].strip()) and (plain := plain_number(text, mark)):
                        sums.add(name, mark, Decimal(plain) * each["counts"])
    return as_result((task.part.rank, sums))
