"""Read the first row of a CSV file: its separator and its column names."""

import csv
import gzip
import itertools
import zlib
from dataclasses import dataclass
from pathlib import Path

from floodmark.errors import FloodmarkError

_SEPARATORS = ",;\t|"


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: tuple[str, ...]
    has_space_after_separator: bool
    ends_with_separator: bool


def read_header(path: Path) -> Header:
    """The separator is the one that gives the most columns."""
    separators = "\t" if ".tsv" in path.name.lower() else _SEPARATORS
    try:
        rows = {separator: _first_row(path, separator) for separator in separators}
    except UnicodeDecodeError as error:
        raise FloodmarkError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise FloodmarkError(f"cannot read the header of {path}: {error}") from error
    separator = max(rows, key=lambda separator: len(rows[separator]))
    fields = rows[separator]
    names = [name.strip() for name in fields]
    if not names:
        raise FloodmarkError(f"{path} is empty: a CSV file needs a header row")
    if any("\0" in name for name in names):
        raise FloodmarkError(f"{path} is not UTF-8 text: save it as UTF-8")

    is_spaced = len(fields) > 1 and all(field.startswith(" ") for field in fields[1:])
    if is_spaced:
        names = [name.strip() for name in _first_row(path, separator, skip_spaces=True)]
    ends_with_separator = len(names) > 1 and not names[-1]
    if ends_with_separator:
        names.pop()

    # pandas and R save their row labels under an empty name.
    names[0] = names[0] or "_c0"
    for position, name in enumerate(names, start=1):
        if not name:
            raise FloodmarkError(
                f"{path}: column {position} has no name; the first row must be the header"
            )
        if names.count(name) > 1:
            raise FloodmarkError(f"{path}: the header names two columns {name!r}")
    return Header(separator, tuple(names), is_spaced, ends_with_separator)


def _first_row(path: Path, separator: str, skip_spaces: bool = False) -> list[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = itertools.dropwhile(str.isspace, file)
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces), [])
