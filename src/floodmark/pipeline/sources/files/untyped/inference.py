"""Choose each column's type from the forms of its values. A type must change no value."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pyspark.sql.types import (
    BooleanType,
    DataType,
    NullType,
    NumericType,
    StringType,
    StructType,
)

from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark, FileOptions
from floodmark.pipeline.sources.files.untyped.choices import Chooser
from floodmark.pipeline.sources.files.untyped.codes import holds_codes
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.conversion import TypedColumn
from floodmark.pipeline.sources.files.untyped.findings import Findings
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Form, Word
from floodmark.pipeline.sources.files.untyped.number_columns import (
    NumberColumns,
    check_currency,
    currencies_of,
    looks_numeric,
    number_type,
)
from floodmark.pipeline.sources.files.untyped.numbers import NumberForm
from floodmark.pipeline.sources.files.untyped.strays import has_amounts, without_strays
from floodmark.pipeline.sources.files.untyped.table_file import WORKBOOK
from floodmark.pipeline.sources.files.untyped.time_columns import TIME_TYPES, TimeColumns, time_type
from floodmark.pipeline.sources.files.untyped.times import Kind, TimeForm

_PLAIN_WORDS = (Word.EMPTY, Word.MISSING, Word.BOOLEAN, Word.INFINITY)
_CHOICES: dict[str, str] = {
    DecimalMark.POINT: "a decimal point",
    DecimalMark.COMMA: "a decimal comma",
    DateOrder.DMY: "the day first",
    DateOrder.MDY: "the month first",
}


class TypeChooser:
    def __init__(
        self,
        options: FileOptions,
        schema: StructType | None,
        earlier: Conventions,
        findings: Findings,
    ) -> None:
        self._options = options
        self._schema = schema
        self._earlier = earlier
        self._findings = findings
        self._marks = Chooser(
            DecimalMark, "--decimal-mark", options.decimal_mark, earlier.decimal_marks
        )
        self._orders = Chooser(DateOrder, "--date-order", options.date_order, earlier.date_orders)
        self._currencies = dict(earlier.currencies)

    def conventions(self) -> Conventions:
        """Return what is settled once `choose` has run."""
        return replace(
            self._earlier,
            decimal_marks=self._marks.for_later_files(),
            date_orders=self._orders.for_later_files(),
            currencies=self._currencies,
        )

    def choose(
        self,
        columns: Sequence[SurveyedColumn],
        as_text: Collection[str],
        has_twins: Callable[[str], bool],
    ) -> list[TypedColumn]:
        """`has_twins` tells whether a file spells one of a column's numbers in two ways."""
        unsettled = [
            each
            if self._schema
            else without_strays(each, self._marks, self._orders, self._currencies.get(each.name))
            for each in columns
            if each.name not in as_text
        ]
        typed = self._numbers(unsettled, has_twins) | self._times(unsettled)
        doubtful = []
        for column in unsettled:
            if choice := typed.get(column.name) or self._other(column):
                typed[column.name] = replace(
                    choice, is_declared=self._schema is not None, has_strays=column.has_strays
                )
                self._tell(column, choice)
            elif _looks_typed(column):
                doubtful.append(column.name)
        if doubtful:
            self._findings.notes.append(
                "Kept as text, since a type would change or guess at some value: "
                f"{listed(doubtful)}. See --schema, --decimal-mark and --date-order; "
                "--text says that text is right."
            )
        return [typed.get(each.name) or TypedColumn(each.name, StringType()) for each in columns]

    def _declared(self, column: SurveyedColumn) -> DataType | None:
        return None if self._schema is None else self._schema[column.name].dataType

    def _numbers(
        self, columns: Sequence[SurveyedColumn], has_twins: Callable[[str], bool]
    ) -> dict[str, TypedColumn]:
        def is_numeric(column: SurveyedColumn) -> bool:
            if self._schema is not None:
                return isinstance(self._declared(column), NumericType)
            return (
                bool(column.forms)
                and column.known != StringType()
                and (
                    has_amounts(column, self._currencies.get(column.name))
                    or looks_numeric(column, self._options.decimal_mark)
                )
                and not holds_codes(column, has_twins, self._findings.notes)
            )

        columns = list(filter(is_numeric, columns))
        numbers, typed = NumberColumns(self._marks, columns, self._findings), {}
        for column in columns:
            declared = self._declared(column)
            if declared is None and numbers.is_outline(column):
                continue
            check_currency(column, self._currencies.get(column.name))
            marks = numbers.marks(column, is_declared=declared is not None)
            if kind := declared or number_type(column, marks):
                self._currencies.update((column.name, each) for each in currencies_of(column))
                has_marks = any(
                    isinstance(form, NumberForm) and form.has_mark for form in column.forms
                )
                is_plain = _is_plain(column) and not (
                    has_marks and DecimalMark.COMMA in marks.values()
                )
                typed[column.name] = TypedColumn(
                    column.name, kind, is_plain, marks, currency=self._currencies.get(column.name)
                )
        return typed

    def _times(self, columns: Sequence[SurveyedColumn]) -> dict[str, TypedColumn]:
        def type_of(column: SurveyedColumn) -> DataType | None:
            if self._schema is not None or not column.forms or column.known == StringType():
                return self._declared(column)
            return time_type(column, self._options.date_order)

        kinds = {
            each.name: kind for each in columns if isinstance(kind := type_of(each), TIME_TYPES)
        }
        columns = [each for each in columns if each.name in kinds]
        times = TimeColumns(self._orders, columns, self._findings)
        return {
            each.name: TypedColumn(each.name, kinds[each.name], _is_plain(each), orders=orders)
            for each in columns
            if (orders := times.orders(each, is_declared=self._schema is not None)) is not None
        }

    def _other(self, column: SurveyedColumn) -> TypedColumn | None:
        """Return None for text that nobody has asked for."""
        name, forms = column.name, column.forms
        if declared := self._declared(column):
            return TypedColumn(name, declared)
        if forms == {TimeForm(Kind.TWELVE_HOUR_CLOCK)}:
            return TypedColumn(name, StringType(), is_clock=True)
        is_blank = set(column.counts) <= {Word.EMPTY, Word.ERROR}
        if column.known == StringType() or (not forms and (is_blank or column.known != NullType())):
            return TypedColumn(name, column.known)
        return (
            TypedColumn(name, BooleanType(), _is_plain(column)) if forms == {Word.BOOLEAN} else None
        )

    def _tell(self, column: SurveyedColumn, typed: TypedColumn) -> None:
        name, counts, findings = column.name, column.counts, self._findings
        if typed.type == StringType() and not typed.is_clock:
            return
        if count := counts[Word.ERROR] + counts[Word.DASH]:
            example = column.example([Word.ERROR, Word.DASH])
            findings.notes.append(f"{example} is read as a missing value ({count:,} in all).")
        elif set(counts) == {Word.EMPTY} and any(
            table.separator == WORKBOOK for table, _ in column.files
        ):
            findings.notes.append(
                f"Column {name!r} is empty. "
                "If it holds formulas, have a spreadsheet compute and save them."
            )
        if typed.marks and (currency := self._currencies.get(name)) and currencies_of(column):
            findings.notes.append(
                f"Column {name!r} holds amounts in {currency}, and is sent as numbers."
            )
        made = [*self._marks.made.values(), *self._orders.made.values()]
        for choice in sorted({each[name] for each in made if name in each}):
            findings.decisions.append(f"Column {name!r} has {_CHOICES[choice]}.")
        if typed.is_clock:
            findings.decisions.append(f"Column {name!r} is put on the 24-hour clock.")


def _is_plain(column: SurveyedColumn) -> bool:
    return not column.has_strays and all(
        form in _PLAIN_WORDS if isinstance(form, Word) else form.is_plain for form in column.counts
    )


def _looks_typed(column: SurveyedColumn) -> bool:
    counts: dict[Form, int] = {
        form: count for form, count in column.counts.items() if form not in NO_VALUE
    }
    return sum(counts.values()) > 2 * (counts.get(Word.TEXT, 0) + counts.get(Word.BOOLEAN, 0))
