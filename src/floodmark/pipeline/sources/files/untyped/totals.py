"""Tell a closing row of totals from a row of data, by its label and by whether it adds up."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

import pyarrow.compute

from floodmark.pipeline.sources.files.options import DecimalMark, LastRow
from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.tasks import RESULTS, Batches, as_result, results_of
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Form, Word, form_of
from floodmark.pipeline.sources.files.untyped.numbers import NumberForm, plain_number
from floodmark.pipeline.sources.files.untyped.passes import PartBlocks, RowReader
from floodmark.pipeline.sources.files.untyped.rows import Row
from floodmark.pipeline.sources.files.untyped.survey import Survey
from floodmark.pipeline.sources.files.untyped.table_file import TableFile

_LABEL = re.compile(
    r"(?:(?:grand |overall )?totals?|sum|summe|gesamt(?:summe|ergebnis|betrag)?|insgesamt"
    r"|total g[eé]n[eé]ral|totale|totaal|totalt|suma|somme|razem)(?: ?\(.*\))? ?:?",
    re.IGNORECASE,
)
# A shorter sum may be a coincidence, as in 1, 2 and 3.
_TELLING_DIGITS = 3


@dataclass(slots=True)
class Totals:
    """By rank."""

    rows: dict[int, list[Row]] = field(default_factory=dict)
    """The row of totals, and any footer below it."""
    questions: dict[int, list[str]] = field(default_factory=dict)


class _Candidate(NamedTuple):
    rows: list[Row]
    label: str | None
    numbers: list[tuple[Sequence[str], str]]
    """Each with the columns that it may belong to. A row with too few fields does not tell."""


@dataclass(slots=True)
class _Sums:
    """Over the rows above a candidate."""

    by_column: dict[tuple[str, DecimalMark], Decimal] = field(default_factory=dict)
    has_label: bool = False

    def add(self, name: str, mark: DecimalMark, amount: Decimal) -> None:
        self.by_column[name, mark] = self.by_column.get((name, mark), 0) + amount


def find_totals(scan: FileScan, reader: RowReader, surveys: Sequence[Survey]) -> Totals:
    if scan.options.last_row is LastRow.DATA:
        return Totals()
    found = map(_candidate, reader.tables, surveys)
    candidates = {rank: each for rank, each in enumerate(found) if each is not None}
    if scan.options.last_row is LastRow.TOTALS:
        lasts = {rank: survey.tail[-1:] for rank, survey in enumerate(surveys) if survey.tail}
        return Totals(lasts | {rank: each.rows for rank, each in candidates.items()})

    totals, sums = Totals(), _sums_above(scan, reader, candidates)
    is_expected = scan.conventions.ends_in_totals
    for rank, candidate in candidates.items():
        verdict = _is_totals(candidate, sums[rank], surveys[rank], is_expected)
        is_expected |= bool(verdict)
        if verdict is not False:
            totals.rows[rank] = candidate.rows
        if verdict is None:
            called = f"is called {candidate.label!r}" if candidate.label else "looks like totals"
            totals.questions[rank] = [
                f"row {candidate.rows[0].number} {called}, but the rows above do not add up to it; "
                "take out any subtotals, and give --last-row totals or --last-row data"
            ]
    return totals


def _candidate(table: TableFile, survey: Survey) -> _Candidate | None:
    """It has a label, or nothing but numbers and a gap where no other row has one."""
    if len(table.header.names) == 1:
        return None
    for index, row in reversed(list(enumerate(survey.tail))):
        cells = [
            cell.strip() for cell in row.cells[: None if row.problem else len(table.header.names)]
        ]
        forms = list(map(form_of, cells))
        numbers: list[tuple[Sequence[str], str]] = [
            (table.names if row.problem else [table.names[place]], cell)
            for place, cell in enumerate(cells)
            if isinstance(forms[place], NumberForm)
        ]
        label = next(filter(_LABEL.fullmatch, cells), None)
        if label or (
            numbers and row.problem is None and _has_only_gaps(table, survey, forms, index)
        ):
            return _Candidate(survey.tail[index:], label, numbers)
        # A footer, such as the day on which the file was made, is one cell that is no number.
        if numbers or sum(map(bool, cells)) > 1:
            break
    return None


def _has_only_gaps(table: TableFile, survey: Survey, forms: Sequence[Form], index: int) -> bool:
    def gaps_above(place: int) -> int:
        counts = survey.columns[table.names[place]].counts
        below = sum(row.problem is None and not row.cells[place] for row in survey.tail[index:])
        return sum(counts[each] for each in NO_VALUE) - below

    return all(isinstance(form, NumberForm) or form is Word.EMPTY for form in forms) and any(
        form is Word.EMPTY and gaps_above(place) <= 0 for place, form in enumerate(forms)
    )


def _is_totals(
    candidate: _Candidate, sums: _Sums, survey: Survey, is_expected: bool
) -> bool | None:
    """Return None if only the user can tell. `is_expected` says that earlier files had totals."""
    rows, label, numbers = candidate
    if not numbers:
        return rows[0].filled == 1
    above = survey.good - sum(row.problem is None for row in rows)
    matching = [
        text for names, text in numbers if _adds_up(names, text, sums, above if label else 0)
    ]
    digits = [len("".join(filter(str.isdigit, text)).strip("0")) for text in matching]
    if len(matching) == len(numbers):
        # Beside a single row, equal numbers are too little without a second gap.
        has_gaps = above > 1 or len(rows[0].cells) - len(numbers) > 1
        is_telling = sum(digits) >= _TELLING_DIGITS and has_gaps
        return is_expected or is_telling or (label is not None and not sums.has_label)
    if not (label or is_expected):
        return False
    # Other columns may show a mean.
    if max(digits, default=0) >= _TELLING_DIGITS:
        return True
    # Total is then one of the table's categories, or its only row.
    if not is_expected and (sums.has_label or not above):
        return False
    # A bad row or a typing error is told of by itself, and spoils any sum.
    has_errors = survey.bad > sum(row.problem is not None for row in rows) or any(
        survey.columns[name].counts[Word.TEXT]
        for names, _ in numbers
        if len(names) == 1
        for name in names
    )
    return True if has_errors and is_expected else None


def _adds_up(names: Sequence[str], text: str, sums: _Sums, rounded_rows: int) -> bool:
    """Each of so many rows may have been rounded in its last place."""

    def readings() -> Iterator[tuple[Decimal, Decimal]]:
        for mark in DecimalMark:
            if plain := plain_number(text, mark):
                yield from (
                    (Decimal(plain), sums.by_column.get((name, mark), Decimal())) for name in names
                )

    def tolerance(number: Decimal) -> Decimal:
        last_place = Decimal(1).scaleb(int(number.as_tuple().exponent))
        return min(rounded_rows * last_place / 2, abs(number) / 1000) + abs(number) / 10**12

    return any(abs(number - total) <= tolerance(number) for number, total in readings())


def _sums_above(
    scan: FileScan, reader: RowReader, candidates: Mapping[int, _Candidate]
) -> dict[int, _Sums]:
    sums = {rank: _Sums() for rank in candidates}
    if candidates:
        above = replace(
            reader, ends={rank: each.rows[0].number for rank, each in candidates.items()}
        )
        task = functools.partial(_sum_part, candidates)
        for rank, part in results_of(above.map(scan, task, RESULTS, candidates)):
            sums[rank].has_label |= part.has_label
            for (name, mark), amount in part.by_column.items():
                sums[rank].add(name, mark, amount)
    return sums


def _sum_part(candidates: Mapping[int, _Candidate], task: PartBlocks) -> Batches:
    _, label, numbers = candidates[task.part.rank]
    wanted, sums = {name for names, _ in numbers for name in names}, _Sums()
    for block in task.blocks:
        for name, cells in block.columns.items():
            sums.has_label |= label is not None and cells.index(label).as_py() >= 0
            for each in pyarrow.compute.value_counts(cells).to_pylist() if name in wanted else ():
                for mark in DecimalMark:
                    if (text := each["values"].strip()) and (plain := plain_number(text, mark)):
                        sums.add(name, mark, Decimal(plain) * each["counts"])
    return as_result((task.part.rank, sums))
