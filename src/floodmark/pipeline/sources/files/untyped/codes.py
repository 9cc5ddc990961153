"""Tell a column of codes from one of numbers: as numbers, 345.10 and 345.1 would be one."""

import re
from collections.abc import Callable, Iterable

from pyspark.sql.types import NumericType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.numbers import Digits, NumberForm

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDS_OF_CODE_NAMES = {
    "code",
    "id",
    "icd",
    "sku",
    "ref",
    "nr",
    "no",
    "version",
    "release",
    "section",
    "chapter",
}
_AMOUNT_NAME = re.compile(
    r"amount|price|total|sum|cost|fee|value|balance|rate|tax|salary|revenue|paid|betrag|preis",
    re.IGNORECASE,
)


def holds_codes(column: SurveyedColumn, has_twins: Callable[[str], bool], notes: list[str]) -> bool:
    """`has_twins` tells whether a file spells one of a column's numbers in two ways."""
    forms = [form for form in column.forms if isinstance(form, NumberForm)]
    is_numeric = isinstance(column.known, NumericType)
    if column.is_key:
        doubtful = [
            form for form in forms if form.has_bare_exponent or form.currency or _is_padded(form)
        ]
        if doubtful and is_numeric:
            raise FloodmarkError(
                f"{column.example(doubtful)} is a key, and as the number that the topic has there "
                f"it would lose its spelling; give --text {column.name!r}, or --schema"
            )
        is_uneven = len({each.places for each in _digits(forms)}) > 1
        return bool(doubtful) or (is_uneven and not is_numeric and has_twins(column.name))
    if _AMOUNT_NAME.search(column.name) or any(
        form.is_negative or not form.is_plain for form in forms
    ):
        return False

    has_fractions = any(each.scale and each.places for each in _digits(forms))
    if not is_numeric:
        if any(form.has_bare_exponent for form in forms) and not has_fractions:
            return True
        if (
            has_fractions
            and "".join(_WORD.findall(column.name)[-1:]).lower() in _ENDS_OF_CODE_NAMES
        ):
            return True
    if not any(_is_uneven([each.form for each in values]) for values in column.by_file(NumberForm)):
        return False
    if not is_numeric and has_twins(column.name):
        return True
    example = column.example(form for form in forms if _is_padded(form))
    notes.append(f"{example} is read as a number. If it is a code, give --text {column.name!r}.")
    return False


def _digits(forms: Iterable[NumberForm]) -> list[Digits]:
    return [form.with_point for form in forms if form.with_point and form.is_plain]


def _is_padded(form: NumberForm) -> bool:
    """It ends in a zero that a double would not print."""
    return any(each.places > max(each.scale, 1) for each in _digits([form]))


def _is_uneven(forms: list[NumberForm]) -> bool:
    """A program gives all its numbers the same places, or drops the zeros at the end of all."""
    padded = [each.places for each in _digits(filter(_is_padded, forms))]
    return any(0 < each.places < max(padded, default=0) for each in _digits(forms))
