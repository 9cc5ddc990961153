"""The rows of a CSV file or a sheet, and which of them are data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from floodmark.pipeline.sources.files.row_checks import too_long
from floodmark.pipeline.sources.files.untyped.forms import Word, form_of

# DOS ends a file with Ctrl-Z.
BLANK = " \t\x1a"


@dataclass(slots=True)
class Row:
    number: int
    """As in a spreadsheet, which counts titles and blank rows too."""
    cells: list[str]
    content: bytes
    problem: str | None = None

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True, slots=True)
class Header:
    """Where a file's data is."""

    row: int
    """0 if the file has none."""
    first_data_row: int
    written: list[str]
    names: tuple[str, ...]
    places: tuple[int, ...]
    """Of the named columns. The others must be empty."""
    max_fields: int
    """As many as most rows have, with the separators at their end."""
    last_is_text: bool | None = None
    """If the last two columns differ in this, a row whose values have shifted shows it."""
    is_quoted: bool = False


def is_text(cell: str) -> bool:
    return form_of(cell) is Word.TEXT


def data_rows(rows: Iterable[Row], header: Header, max_bytes: int | None) -> Iterator[Row]:
    """Yield the rows of data. Each has a problem, or exactly one cell for each name."""
    width = len(header.names)
    has_gaps = header.places[-1] >= width
    repeated = header.written if width > 1 else None
    for row in rows:
        cells = row.cells
        if row.number < header.first_data_row:
            continue
        if row.problem is None:
            # With one column, "" is how pandas saves a null.
            if not "".join(cells).strip(BLANK) and (
                width > 1 or not row.content.strip(BLANK.encode() + b",;")
            ):
                continue
            if max_bytes is not None and len(row.content) > max_bytes:
                row.problem = too_long(max_bytes)
            elif cells == repeated:
                row.problem = "the row repeats the header"
            elif has_gaps or len(cells) != width:
                row.problem = _misfit(cells, header)
                if row.problem is None:
                    row.cells = [cells[place] for place in header.places]
        yield row


def _misfit(cells: list[str], header: Header) -> str | None:
    least, count = header.places[-1] + 1, len(cells)
    where = f"the header (row {header.row})" if header.row else "the table"
    has_unnamed = any(
        cell.strip() for place, cell in enumerate(cells) if place not in header.places
    )
    # An unquoted separator within a value pushes an empty last value out, and leaves a stray too.
    is_too_wide = count > max(least, len(header.written)) and (
        has_unnamed
        or (count > header.max_fields and is_text(cells[least - 1]) is not header.last_is_text)
    )
    if count < least or is_too_wide:
        advice = "; see --header-row and --separator" if least == 1 else ""
        return f"{count} field{'s' * (count != 1)} where {where} has {least}{advice}"
    return f"{where} has no name for a value" if has_unnamed else None
