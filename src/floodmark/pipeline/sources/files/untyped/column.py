"""What the survey has seen of one column, in all of a batch's files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql.types import DataType

from floodmark.pipeline.sources.files.untyped.choices import Value
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Form, Forms
from floodmark.pipeline.sources.files.untyped.table_file import TableFile


@dataclass(slots=True)
class SurveyedColumn:
    name: str
    known: DataType
    """Its type in the topic so far, which is VOID if it has none."""
    is_key: bool
    files: Sequence[tuple[TableFile, Forms]]
    has_strays: bool = False
    """Values of another kind were left out, and their rows are bad."""

    @property
    def counts(self) -> Counter[Form]:
        return sum((forms.counts for _, forms in self.files), Counter[Form]())

    @property
    def forms(self) -> set[Form]:
        """Of the cells that hold a value."""
        return {form for _, forms in self.files for form in forms.counts} - NO_VALUE

    def by_file(self, kind: type) -> list[list[Value]]:
        """Return an example of each form of this kind, for each file."""
        return [
            [
                Value(table.file, self.name, text, form)
                for form, text in forms.examples.items()
                if isinstance(form, kind)
            ]
            for table, forms in self.files
        ]

    def by_separator(self, kind: type) -> dict[str, list[Value]]:
        found: dict[str, list[Value]] = {}
        for (table, _), values in zip(self.files, self.by_file(kind), strict=True):
            found.setdefault(table.separator, []).extend(values)
        return found

    def example(self, forms: Iterable[Form]) -> Value:
        wanted = set(forms)
        return next(
            each for values in self.by_file(object) for each in values if each.form in wanted
        )
