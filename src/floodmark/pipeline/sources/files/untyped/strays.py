"""Find the values that do not belong in a column whose type the topic has settled.

One typing error must neither turn a topic's amounts or dates into text, nor pass for a change of
notation. So its row is bad, and the column is typed without it.
"""

from collections.abc import Collection
from dataclasses import replace

from pyspark.sql.types import FractionalType, NumericType

from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark
from floodmark.pipeline.sources.files.untyped.choices import Chooser
from floodmark.pipeline.sources.files.untyped.codes import names_an_amount
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.forms import NO_VALUE, Form, Word
from floodmark.pipeline.sources.files.untyped.numbers import NumberForm
from floodmark.pipeline.sources.files.untyped.time_columns import TIME_TYPES
from floodmark.pipeline.sources.files.untyped.times import Kind, TimeForm


def has_amounts(column: SurveyedColumn, currency: str | None) -> bool:
    """Return whether the topic has amounts there. Whole numbers alone may have been codes."""
    return isinstance(column.known, FractionalType) or (
        isinstance(column.known, NumericType)
        and (
            currency is not None
            or names_an_amount(column.name)
            or any(isinstance(form, NumberForm) and form.has_mark for form in column.forms)
        )
    )


def without_strays(
    column: SurveyedColumn,
    marks: Chooser[DecimalMark],
    orders: Chooser[DateOrder],
    currency: str | None,
) -> SurveyedColumn:
    is_numeric = has_amounts(column, currency)
    if not is_numeric and not isinstance(column.known, TIME_TYPES):
        return column
    chooser = marks if is_numeric else orders
    files, has_strays = [], False
    for table, forms in column.files:
        fitting = _numbers(forms.counts, currency) if is_numeric else _times(forms.counts)
        settled = chooser.settled(table.separator, column.name)
        # A file in which nothing agrees with the earlier ones has changed, which `Chooser` tells.
        is_confirmed = any(list(form.choices) == [settled] for form in fitting)
        if choice := chooser.given or (settled if is_confirmed else None):
            fitting = [form for form in fitting if choice in form.choices]
        strays = set(forms.counts).difference(fitting, NO_VALUE, [Word.INFINITY] * is_numeric)
        files.append((table, forms.without(strays)))
        has_strays |= bool(strays)
    return replace(column, files=files, has_strays=has_strays)


def _numbers(forms: Collection[Form], currency: str | None) -> list[NumberForm | TimeForm]:
    numbers = [form for form in forms if isinstance(form, NumberForm)]
    is_confirmed = any(form.currency == currency for form in numbers)
    return [form for form in numbers if not is_confirmed or form.currency in ("", currency)]


def _times(forms: Collection[Form]) -> list[NumberForm | TimeForm]:
    return [
        form
        for form in forms
        if isinstance(form, TimeForm) and form.kind is not Kind.TWELVE_HOUR_CLOCK
    ]
