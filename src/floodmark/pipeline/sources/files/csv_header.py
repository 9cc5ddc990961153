"""Find a CSV file's separator and header among its first rows."""

import csv
import io
import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.options import Format, format_of
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.text_files import (
    HEAD_BYTES,
    Encoding,
    Head,
    read_head,
    readable,
)

# On a tie the first wins, and commas are the likeliest to stand in values.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
_LONGEST_HEAD = 16 * 1024 * 1024
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[\d.,:/-]*\s*")


@dataclass(frozen=True, slots=True)
class Layout:
    """What files must share to be read together."""

    encoding: Encoding
    separator: str
    names: tuple[str, ...]
    width: int  # with the unnamed fields at the header's end
    has_space_after_separator: bool
    # Line by line, many tasks can share a file. A file needs one task to itself if a value
    # spans lines, or if the header can be told from a row only by its place.
    is_read_in_order: bool


@dataclass(frozen=True, slots=True)
class Header:
    layout: Layout
    row: int
    lines: tuple[str, ...]  # down to the header's last
    has_title: bool
    looks_like_data: bool


@dataclass(frozen=True, slots=True)
class _Row:
    number: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def read_header(reading: Reading, rank: int) -> Header:
    file, size = reading.files[rank], HEAD_BYTES
    while True:
        head = read_head(reading, rank, size)
        lines = io.StringIO(head.text, newline="").readlines()
        if head.is_whole or len(lines) > (reading.options.header_row or 0) + 10:
            break
        if size >= _LONGEST_HEAD:
            break
        size *= 16
    if not head.is_whole:
        lines.pop()

    hint = _EXCEL_HINT.match(head.text)
    is_tsv = format_of(str(file), reading.options.format) is Format.TSV
    separators = reading.options.separator or (hint[1] if hint else "\t" if is_tsv else _SEPARATORS)
    given = reading.options.header_row
    candidates = {}
    for separator in separators:
        rows = _rows(lines, separator, (given or 0) + _SAMPLE_ROWS)
        rows = [row for row in rows[bool(hint) :] if row.filled]
        if start := [row for row in rows if row.number >= given] if given else _past_title(rows):
            candidates[separator] = (start, start[0] is not rows[0])
    if not candidates and not given:
        raise FloodmarkError(f"{file} is empty: a CSV file needs a header row")
    if not candidates or (
        given and all(rows[0].number != given for rows, _ in candidates.values())
    ):
        raise FloodmarkError(f"{file}: --header-row {given} is blank, or past the file's end")

    separator = max(candidates, key=lambda separator: _merit(candidates[separator][0]))
    if len(candidates[separator][0][0].cells) == 1 and "," in candidates:
        separator = ","
    rows, has_title = candidates[separator]
    header = rows[0]
    numbers = sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in header.cells)
    if numbers == header.filled and not given:
        raise FloodmarkError(
            f"{file}: row {header.number} holds numbers, not column names; add a header, "
            f"or give --header-row {header.number} if this is it"
        )
    return Header(
        _layout(str(file), head, lines, separator, rows),
        header.number,
        tuple(line.rstrip("\r\n") for line in lines[: header.last_line]),
        has_title,
        looks_like_data=bool(numbers) and not given,
    )


def _rows(lines: list[str], separator: str, most: int, skip_spaces: bool = False) -> list[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces)
    rows = []
    try:
        for number, cells in enumerate(itertools.islice(reader, most), start=1):
            rows.append(_Row(number, reader.line_num, cells))
    except csv.Error:
        # A value too long for Python's parser only ends the sample.
        pass
    return rows


def _past_title(rows: list[_Row]) -> list[_Row]:
    """A title is a row with one cell, or any narrow rows that a blank row sets off."""
    if not rows:
        return rows
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    filled = statistics.median_high(row.filled for row in rows)
    all_single = True
    for index, row in enumerate(rows):
        is_single = row.filled == 1 and bool(row.cells[0].strip())
        # One name may be missing: pandas and R save their row labels without one.
        named = row.filled + (not row.cells[0].strip())
        if len(row.cells) >= width and not is_single and named >= min(filled, width):
            is_set_off = index > 0 and rows[index - 1].number + 1 < row.number
            has_names = not any(
                map(_NUMBER_OR_DATE.fullmatch, row.cells[: 1 if is_set_off else None])
            )
            return rows[index:] if width > 1 and has_names and (all_single or is_set_off) else rows
        all_single = all_single and is_single
    return rows


def _merit(rows: list[_Row]) -> tuple[bool, bool, int, int, int]:
    """The best separator splits the header and most rows alike, and needs the shortest title."""
    width = len(rows[0].cells)
    alike = sum(len(row.cells) == width for row in rows)
    return width > 1, 2 * alike > len(rows), -rows[0].number, alike, width


def _layout(file: str, head: Head, lines: list[str], separator: str, rows: list[_Row]) -> Layout:
    header = rows[0]
    cells = header.cells
    is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    if is_spaced:
        cells = _rows(lines, separator, header.number, skip_spaces=True)[-1].cells
    names = [re.sub(r"\r\n?", "\n", cell.strip()) for cell in cells]
    while not names[-1]:
        names.pop()
    names[0] = names[0] or "_c0"
    for position, name in enumerate(names, start=1):
        place = f"{file}, row {header.number}"
        if "\ufffd" in name:
            raise FloodmarkError(
                f"{place}: not {readable(head.encoding.name)} text; give --encoding"
            )
        if not name:
            raise FloodmarkError(
                f"{place}: column {position} has no name; "
                "if another row is the header, give --header-row"
            )
        if names.count(name) > 1:
            raise FloodmarkError(f"{place}: the header names two columns {name!r}")
    spans_lines = rows[-1].last_line > rows[-1].number
    return Layout(head.encoding, separator, tuple(names), len(cells), is_spaced, spans_lines)
