"""Match column names across files and options, whatever their spaces and capitals."""

import unicodedata
from collections.abc import Container, Iterable, Sequence

from floodmark.errors import UsageError
from floodmark.pipeline.schema.names import listed


class ColumnNames:
    """The columns of several files, each under the first spelling that was seen."""

    def __init__(self, preferred: Iterable[str]) -> None:
        self.names: list[str] = []
        self._spellings = list(dict.fromkeys(preferred))

    def add(self, header: Sequence[str]) -> tuple[str, ...]:
        """Return the column that each of one file's names stands for."""
        columns = []
        for name in header:
            has_twin = sum(folded(other) == folded(name) for other in header) > 1
            column = name if has_twin else matching(name, self._spellings) or name
            columns.append(column)
        self._spellings += [column for column in columns if column not in self._spellings]
        self.names += [column for column in columns if column not in self.names]
        return tuple(columns)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def matching(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    similar = [other for other in names if folded(other) == folded(name)]
    return similar[0] if len(similar) == 1 else None


def column_for(flag: str, name: str, names: Sequence[str]) -> str:
    if (column := matching(name, names)) is None:
        raise UsageError(f"{flag} {name!r} is not among the columns {listed(names)}")
    return column


def absence_notes(names: Sequence[str], present: Container[str]) -> list[str]:
    absent = [name for name in names if name not in present]
    return [f"no column {listed(absent)}, so it is null in those rows."] if absent else []
