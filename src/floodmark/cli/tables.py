"""Tables for a terminal. Whatever the cells hold stays text."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

_NUMBER = re.compile(r"-?[\d,.]+(E-?\d+)?|NULL|-")


def printable(text: str) -> str:
    """Spell out line breaks, escape sequences and whatever else a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_table(names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [
        ["NULL" if cell is None else printable(str(cell)) for cell in row] for row in (names, *rows)
    ]
    columns = list(zip(*lines, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    is_numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            gap + cell if right else cell + gap
            for cell, gap, right in zip(line, gaps, is_numeric, strict=True)
        )
        print("  ".join(cells).rstrip())
