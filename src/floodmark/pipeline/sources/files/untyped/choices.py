"""Settle what a spelling leaves open: the decimal mark, and the order of day and month.

An option decides, if there is one. Otherwise a column's own values do, in these files and in
earlier ones, and they must agree. Where they leave it open, the other columns may show it.
"""

import enum
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.conventions import ALL_COLUMNS, Choices
from floodmark.pipeline.sources.files.input_file import InputFile

Choice = TypeVar("Choice", bound=enum.StrEnum)


class Value(NamedTuple):
    """An example of a number or a time."""

    file: InputFile
    column: str
    text: str
    form: Any

    def __str__(self) -> str:
        return f"{self.file}: {self.text!r} in column {self.column!r}"


def allowed_by(values: Sequence[Value], kind: type[Choice]) -> set[Choice]:
    return set(kind).intersection(*(value.form.choices for value in values))


@dataclass(slots=True)
class Chooser(Generic[Choice]):
    """Makes one kind of choice, for the columns of the files of each separator."""

    kind: type[Choice]
    flag: str
    given: Choice | None
    earlier: Choices
    made: dict[str, dict[str, str]] = field(default_factory=dict)

    def was_settled(self, column: str) -> bool:
        return any(column in each for each in self.earlier.values())

    def settled(self, separator: str, column: str) -> Choice | None:
        return next(iter(self._earlier(separator, column)), None)

    def shown(self, separator: str, column: str, values: Sequence[Value]) -> Choice | None:
        """Return the choice that the column's own values, or its earlier ones, leave."""
        if self.given is not None:
            return self.given
        choice, source = self.settled(separator, column), "the job's earlier files"
        for value in values:
            if len(value.form.choices) == 1:
                (only,) = value.form.choices
                if choice and only != choice:
                    raise FloodmarkError(
                        f"{value} needs {self.flag} {only}, against {choice} in {source}. "
                        "If the files have changed, send this one by itself with that option, "
                        "which then holds for later ones"
                    )
                if not choice:
                    choice, source = only, str(value.file)
        return choice

    def of_others(self, separator: str, shown_now: Iterable[Choice]) -> Choice | None:
        """Return what the other columns agree on, now and earlier."""
        found = {*shown_now, *self._earlier(separator, ALL_COLUMNS)}
        return found.pop() if len(found) == 1 else None

    def under_other_separators(self, column: str) -> set[Choice]:
        return {choice for each in self.earlier for choice in self._earlier(each, column)}

    def settle(self, separator: str, column: str, choice: Choice) -> None:
        self.made.setdefault(separator, {})[column] = choice

    def for_later_files(self) -> Choices:
        later = {}
        for separator in {**self.earlier, **self.made}:
            earlier = self.earlier.get(separator, {})
            columns = {**earlier, **self.made.get(separator, {})}
            columns.pop(ALL_COLUMNS, None)
            agreed = (
                {self.given} if self.given and separator in self.made else set(columns.values())
            )
            later[separator] = columns | ({ALL_COLUMNS: agreed.pop()} if len(agreed) == 1 else {})
        return later

    def _earlier(self, separator: str, column: str) -> list[Choice]:
        settled: Mapping[str, str] = self.earlier.get(separator, {})
        return [self.kind(settled[column])] if column in settled else []
