"""Tell a column of codes from one of numbers: as numbers, 345.10 and 345.1 would be one."""

import re
from collections.abc import Callable, Iterable

from pyspark.sql.types import NumericType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.forms import Form, Word
from floodmark.pipeline.sources.files.untyped.numbers import Digits, NumberForm

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*")
_CODE_NAME = re.compile(
    r"(?:.* )?(?:code|id|icd\d*|sku|ref|nr|version|release|section|chapter)|.* no"
)
_AMOUNT_NAME = re.compile(
    r"amount|price|total|sum|cost|fee|value|balance|rate|tax|salary|revenue|paid|betrag|preis",
    re.IGNORECASE,
)


def names_a_code(name: str) -> bool:
    return bool(_CODE_NAME.fullmatch(" ".join(_WORD.findall(name)).lower()))


def names_an_amount(name: str) -> bool:
    return bool(_AMOUNT_NAME.search(name))


def holds_codes(column: SurveyedColumn, has_twins: Callable[[str], bool], notes: list[str]) -> bool:
    """`has_twins` tells whether a file spells one of a column's numbers in two ways."""
    forms = [form for form in column.forms if isinstance(form, NumberForm)]
    is_numeric = isinstance(column.known, NumericType)
    if column.is_key:
        return _key_needs_text(column, forms, has_twins)
    if names_an_amount(column.name) or any(form.is_negative or form.is_amount for form in forms):
        return False

    has_fractions = any(each.scale and each.places for each in _digits(forms))
    has_exponents = any(form.has_bare_exponent for form in forms)
    if not is_numeric and (names_a_code(column.name) if has_fractions else has_exponents):
        return True
    if not any(_is_uneven([each.form for each in values]) for values in column.by_file(NumberForm)):
        return False
    if not is_numeric and has_twins(column.name):
        return True
    example = column.example(form for form in forms if _is_padded(form))
    notes.append(f"{example} is read as a number. If it is a code, give --text {column.name!r}.")
    return False


def _key_needs_text(
    column: SurveyedColumn, forms: list[NumberForm], has_twins: Callable[[str], bool]
) -> bool:
    doubtful: list[Form] = [
        form
        for form in forms
        if form.has_bare_exponent or form.currency or form.needs_amounts or _is_padded(form)
    ]
    doubtful += [Word.DASH] * (Word.DASH in column.counts)
    if not isinstance(column.known, NumericType):
        is_whole = all(form.is_plain and not form.has_mark for form in forms)
        is_plain = all(form.is_plain for form in forms)
        return bool(doubtful) or not is_plain or (not is_whole and has_twins(column.name))
    if doubtful:
        raise FloodmarkError(
            f"{column.example(doubtful)} is a key, and as the number that the topic has there "
            f"it would lose its spelling; give --text {column.name!r}, or --schema"
        )
    return False


def _digits(forms: Iterable[NumberForm]) -> list[Digits]:
    """Of the numbers whose mark is not in doubt, or that Spark would read as they stand."""
    return [
        digits
        for form in forms
        if (digits := form.with_point if form.is_plain else form.with_comma)
        and (form.is_plain or not form.with_point)
    ]


def _is_padded(form: NumberForm) -> bool:
    """It ends in a zero that a double would not print."""
    return any(each.places > max(each.scale, 1) for each in _digits([form]))


def _is_uneven(forms: list[NumberForm]) -> bool:
    """A program gives all its numbers the same places, or drops the zeros at the end of all."""
    padded = [each.places for each in _digits(filter(_is_padded, forms))]
    return any(0 < each.places < max(padded, default=0) for each in _digits(forms))
