"""Find a CSV file's separator among its first lines."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from floodmark.pipeline.sources.files.options import NO_QUOTE, FileOptions
from floodmark.pipeline.sources.files.text import Decoder
from floodmark.pipeline.sources.files.untyped.csv_format import CsvParser, Dialect
from floodmark.pipeline.sources.files.untyped.header import SAMPLE_ROWS, from_header_on
from floodmark.pipeline.sources.files.untyped.rows import Row

# On a tie the first wins, and commas are the likeliest to stand in values.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_SAMPLE_LINES = 5 * SAMPLE_ROWS
_MAX_SAMPLE_BYTES = 16 * 1024 * 1024


def find_dialect(
    lines: Iterator[bytes], encoding: str | None, options: FileOptions, *, is_tsv: bool, usual: str
) -> tuple[Dialect, list[Row]]:
    """Return the dialect, and the first rows that are not blank.

    A file of one column shows no separator, and is taken to have the `usual` one.
    """
    head, size, given = [], 0, options.header_row
    for line in itertools.islice(lines, (given or 0) + _SAMPLE_LINES):
        head.append(line)
        if (size := size + len(line)) > _MAX_SAMPLE_BYTES and len(head) > (given or 0):
            break
    hint = _EXCEL_HINT.fullmatch(Decoder.for_lines(encoding).text(head[0])) if head else None

    def sample(dialect: Dialect) -> list[Row]:
        parser = CsvParser(iter(head), dialect, Decoder.for_lines(encoding))
        parser.next_lines(len(head), size + 1)
        rows = parser.rows()
        return [
            row
            for row in itertools.islice(rows, bool(hint), (given or 0) + SAMPLE_ROWS)
            if row.filled
        ]

    # Programs save with commas too under the ending .tsv.
    if (
        is_tsv
        and head
        and not any(b"\t" in line for line in head)
        and re.search(rb"[,;|]", head[0])
    ):
        is_tsv = False
    quote = None if options.quote == NO_QUOTE else options.quote or '"'
    separators = options.separator or (hint[1] if hint else "\t" if is_tsv else _SEPARATORS)
    dialects = [Dialect(each, quote) for each in separators]
    dialects += [
        replace(each, has_space_after_separator=True) for each in dialects if each.separator != " "
    ]
    samples = {each: sample(each) for each in dialects if _may_be(each, head, len(separators))}
    tables = {each: from_header_on(rows, given) for each, rows in samples.items()}
    dialect = max(tables, key=lambda each: _merit(each, tables[each]))
    if len(separators) > 1 and (not tables[dialect] or len(tables[dialect][0].cells) == 1):
        dialect = Dialect(usual, quote)
    return dialect, samples.get(dialect) or sample(dialect)


def _may_be(dialect: Dialect, lines: Sequence[bytes], choices: int) -> bool:
    """Spare the parser what cannot be the answer."""
    if dialect.has_space_after_separator:
        return any(f"{dialect.separator} ".encode() in line for line in lines)
    return (
        choices == 1
        or dialect.separator == ","
        or any(dialect.separator.encode() in line for line in lines)
    )


def _merit(dialect: Dialect, rows: Sequence[Row]) -> tuple[int, ...]:
    """The best separator splits the header and most rows alike, and needs the shortest title."""
    if not rows:
        return ()
    top = rows[0]
    width = len(top.cells)
    alike = sum(width <= len(row.cells) and not "".join(row.cells[width:]) for row in rows)
    # Spaces are padding if they follow each separator of the header. Otherwise they are text.
    is_padded = width > 1 and top.content.count(f"{dialect.separator} ".encode()) >= width - 1
    is_plausible = width > 1 and (is_padded or not dialect.has_space_after_separator)
    return (
        is_plausible,
        2 * alike > len(rows),
        -top.number,
        alike,
        is_plausible and dialect.has_space_after_separator,
        width,
    )
