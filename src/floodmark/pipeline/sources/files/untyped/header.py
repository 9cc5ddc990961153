"""Find a table's header among the first rows of its file."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.column_names import matching
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Word, form_of
from floodmark.pipeline.sources.files.untyped.numbers import NumberForm
from floodmark.pipeline.sources.files.untyped.rows import Header, Row, is_text
from floodmark.pipeline.sources.files.untyped.times import TimeForm

SAMPLE_ROWS = 100
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNIT = re.compile(
    r"\[\D.{0,14}\]|\(\D(?:.{0,4}|.{0,6}/.{1,6})\)|UTC"
    r"|[dmyhsDMYHS]{2,4}(?:[-./: ][dmyhsDMYHS]{2,4})+"
    r"|(?:in )?(?:"
    r"[%‰°$€£¥]\w?|[kMGT]?(?:EUR|USD|GBP|CHF|JPY|€)|pcs|units?|days|hours|Stk\.?|Stück|ppm|deg\w?"
    r"|[kMGhcmµn]?(?:g|m|s|l|L|t|h|V|A|W|Wh|J|N|K|Pa|Hz|B|bar)|min|mph|lbs?|ft|rpm|dB"
    r")[23²³]?(?:/\w{1,5})?"
)
_UNITS_LABEL = re.compile(r"units?|einheit(?:en)?", re.IGNORECASE)


@dataclass(slots=True)
class Layout:
    header: Header
    notes: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)


def from_header_on(rows: Sequence[Row], given: int | None) -> Sequence[Row]:
    """Leave out what stands above the table. The rows are not blank."""
    return _past_title(rows) if given is None else [row for row in rows if row.number >= given]


def find_layout(
    file: InputFile, rows: Sequence[Row], options: FileOptions, schema_names: Sequence[str]
) -> Layout:
    """`rows` are the file's first, without the blank ones."""
    given = options.header_row
    table = from_header_on(rows, given)
    if not table and not given:
        raise FloodmarkError(
            f"{file} is empty: a table needs a header row, so mend it or move it away"
        )
    if not table or (given and table[0].number != given):
        raise FloodmarkError(f"{file}: --header-row {given} is blank, or past the file's end")
    if given == 0:
        return Layout(_without_header(table, schema_names))

    top, *below = table
    if top.problem is not None:
        raise FloodmarkError(f"{file}, row {top.number}: {top.problem}")
    below = [row for row in below if row.problem is None and len(row.cells) >= top.filled]
    is_declared = all(matching(cell, schema_names) for cell in top.cells if cell.strip())
    if given is None and not is_declared and (cell := _like_a_value(top, below)):
        question = (
            f"row {top.number} may be data, since {cell!r} looks like a value of its column; "
            f"give --header-row 0 if the file has no header, or else --header-row {top.number}"
        )
        return Layout(_without_header(table, ()), questions=[question])

    notes = []
    if given is None and top is not rows[0]:
        notes.append(
            f"row {top.number} is taken as the header, and the title above it passed over; "
            "--header-row names another."
        )
    if (
        given is None
        and not is_declared
        and any(isinstance(form_of(cell), NumberForm) for cell in top.cells)
    ):
        notes.append(
            f"row {top.number} is taken as the header, though it holds numbers; see --header-row."
        )
    first_data_row = top.number + 1
    as_text = [
        place for place, name in enumerate(top.cells) if matching(name, options.text_columns)
    ]
    if below and below[0] is table[1] and _holds_units(below[0], below[1:], as_text):
        units = below.pop(0)
        first_data_row, text = units.number + 1, ", ".join(filter(None, units.cells))
        notes.append(f"row {units.number} holds units, and is set aside: {text!r}.")
    names = _names(file, top, below)
    header = Header(
        top.number,
        first_data_row,
        top.cells,
        tuple(names.values()),
        tuple(names),
        _max_fields(below),
        _last_is_text(list(names), below),
        is_quoted=b'"' in top.content,
    )
    return Layout(header, notes)


def _past_title(rows: Sequence[Row]) -> Sequence[Row]:
    """A title is a row with one cell, or any narrow rows that a blank row sets off."""
    if not rows:
        return rows
    width = Counter(_used_width(row) for row in reversed(rows)).most_common(1)[0][0]
    filled = statistics.median_high(row.filled for row in rows)
    all_single = True
    for index, row in enumerate(rows):
        # One name may be missing: pandas and R save their row labels without one.
        named = row.filled + (not row.cells[0].strip())
        is_single = row.filled == 1 and (named == 1 or filled > 2)
        if len(row.cells) >= width and not is_single and named >= filled:
            is_set_off = index > 0 and rows[index - 1].number + 1 < row.number
            cells = row.cells[: 1 if is_set_off else None]
            has_names = not any(
                isinstance(form_of(cell), NumberForm | TimeForm) and not _YEAR.fullmatch(cell)
                for cell in cells
            )
            return rows[index:] if width > 1 and has_names and (all_single or is_set_off) else rows
        all_single = all_single and is_single
    return rows


def _used_width(row: Row) -> int:
    """A separator may end each row."""
    return len(row.cells) - (len(row.cells) > 2 and not row.cells[-1].strip())


def _is_typed(cell: str) -> bool:
    form = form_of(cell)
    return form not in NO_VALUE and form is not Word.TEXT


def _column(rows: Sequence[Row], place: int) -> list[str]:
    cells = (row.cells[place].strip() for row in rows if place < len(row.cells))
    return [cell for cell in cells if form_of(cell) not in NO_VALUE]


def _like_a_value(top: Row, below: Sequence[Row]) -> str | None:
    """Return a cell which suggests that the row is no header, unless another shows that it is."""
    cells = {place: cell.strip() for place, cell in enumerate(top.cells) if cell.strip()}
    has_periods = sum(map(_is_typed, cells.values())) > 1
    suspects = []
    for place, cell in cells.items():
        values = _column(below, place)
        typed = [value for value in values if _is_typed(value)]
        if form_of(cell) in (Word.TEXT, Word.CODE):
            if 2 * len(typed) > len(values) and is_text(cell):
                return None
            recurs = len(cells) > 1 and any(
                row.cells != top.cells and row.cells[place : place + 1] == [cell] for row in below
            )
            is_alike = 2 * sum(_shape(value) == _shape(cell) for value in values) > len(values)
            if recurs or (is_alike and re.search(r"[\d@]", cell)):
                suspects.append(cell)
        elif _is_typed(cell) and not (has_periods and _is_period(cell, typed)):
            suspects.append(cell)
    return next(iter(suspects), None)


def _is_period(cell: str, values: Sequence[str]) -> bool:
    """Tables have a column for each year or day."""
    if _YEAR.fullmatch(cell):
        return bool(values) and not all(map(_YEAR.fullmatch, values))
    is_date = isinstance(form_of(cell), TimeForm) or re.fullmatch(r"(?:19|20)\d\d-\d\d", cell)
    return bool(
        is_date and values and all(isinstance(form_of(each), NumberForm) for each in values)
    )


def _shape(text: str) -> str:
    return "@" if "@" in text else re.sub(r"\d+", "0", text)


def _holds_units(row: Row, below: Sequence[Row], as_text: Sequence[int]) -> bool:
    """Each cell is a unit or empty, and one of them stands above numbers."""
    above_numbers = False
    for place, cell in enumerate(map(str.strip, row.cells)):
        if form_of(cell) in NO_VALUE or (place == 0 and _UNITS_LABEL.fullmatch(cell)):
            continue
        values = _column(below, place)
        if not _UNIT.fullmatch(cell) or _is_typed(cell) or any(map(_UNIT.fullmatch, values)):
            return False
        are_numbers = all(isinstance(form_of(value), NumberForm) for value in values)
        above_numbers |= bool(values) and are_numbers and place not in as_text
    return above_numbers


def _names(file: InputFile, top: Row, below: Sequence[Row]) -> dict[int, str]:
    """Return the names by their places. Stray separators make columns that are wholly empty."""
    names = {place: cell.strip() for place, cell in enumerate(top.cells) if cell.strip()}
    where = f"{file}, row {top.number}"
    for place in range(max(names)):
        if place not in names and any(
            row.cells[place].strip() for row in below if place < len(row.cells)
        ):
            if place > 0:
                raise FloodmarkError(
                    f"{where}: column {place + 1} has no name; "
                    "if another row is the header, give --header-row"
                )
            names = {0: "_c0"} | names
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise FloodmarkError(f"{where}: the header names two columns {twice[0]!r}")
    return names


def _max_fields(rows: Sequence[Row]) -> int:
    return statistics.median_low(len(row.cells) for row in rows) if len(rows) > 1 else 0


def _last_is_text(places: Sequence[int], rows: Sequence[Row]) -> bool | None:
    kinds = {
        tuple(is_text(row.cells[at]) for at in places[-2:] if at < len(row.cells)) for row in rows
    }
    return next((last for last in (True, False) if kinds == {(not last, last)}), None)


def _without_header(rows: Sequence[Row], schema_names: Sequence[str]) -> Header:
    """Columns without names are called by their places, as Spark calls them."""
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    last = max(
        place
        for row in rows
        for place, cell in enumerate(row.cells[:usual])
        if cell.strip() or not place
    )
    names = tuple(schema_names or (f"_c{place}" for place in range(last + 1)))
    return Header(0, rows[0].number, [""] * usual, names, tuple(range(len(names))), usual)
