"""Choose the decimal mark and the type of each column of numbers."""

from collections.abc import Mapping, Sequence

from pyspark.sql.types import (
    DataType,
    DecimalType,
    DoubleType,
    FloatType,
    LongType,
    NumericType,
)

from floodmark.errors import FloodmarkError
from floodmark.pipeline.schema.widening import INTEGER_DIGITS, MAX_DIGITS
from floodmark.pipeline.sources.files.options import DecimalMark
from floodmark.pipeline.sources.files.untyped.choices import Chooser, Value, allowed_by
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.findings import Findings
from floodmark.pipeline.sources.files.untyped.forms import Word
from floodmark.pipeline.sources.files.untyped.numbers import Digits, NumberForm
from floodmark.pipeline.sources.files.untyped.table_file import WORKBOOK

POINT, COMMA = DecimalMark.POINT, DecimalMark.COMMA
_FLOAT_DIGITS = 6
_QUESTION = (
    "has a mark that may set off decimals or thousands; "
    "give --decimal-mark point or --decimal-mark comma"
)


def looks_numeric(column: SurveyedColumn, given: DecimalMark | None) -> bool:
    """Return whether all values are numbers, in one notation for each file and one currency."""
    forms = [form for form in column.forms if isinstance(form, NumberForm)]
    if len(forms) < len(column.forms - {Word.INFINITY}) or len(currencies_of(column)) > 1:
        return False
    has_amounts = isinstance(column.known, NumericType) or any(form.is_amount for form in forms)
    if (
        not has_amounts
        and any(form.needs_amounts for form in forms)
        and not any(form.has_mark for form in forms)
    ):
        return False
    if forms and not given and all(form.is_ip_address for form in forms):
        return False
    for (table, _), values in zip(column.files, column.by_file(NumberForm), strict=True):
        allowed = allowed_by(values, DecimalMark)
        # Beside commas, "1,2" is as likely a list.
        if table.separator == "," and not has_amounts and not given:
            allowed.discard(COMMA)
        if not allowed or (given and given not in allowed):
            return False
    return True


def currencies_of(column: SurveyedColumn) -> set[str]:
    return {form.currency for form in column.forms if isinstance(form, NumberForm)} - {""}


def _is_outline(values: Sequence[Value]) -> bool:
    """Return whether the values may number the items of a list, which has a first item."""
    return any(value.text.endswith(".1") for value in values) and all(
        value.form.is_outline or not value.form.has_mark for value in values
    )


class NumberColumns:
    def __init__(
        self, chooser: Chooser[DecimalMark], columns: Sequence[SurveyedColumn], findings: Findings
    ) -> None:
        """`columns` are all those that hold numbers, since each may show the others' mark."""
        self._chooser, self._findings = chooser, findings
        self._shown: dict[str, set[DecimalMark]] = {}
        for column in columns:
            for separator, values in column.by_separator(NumberForm).items():
                if separator != "," and _is_outline(values):
                    continue
                if len(allowed := allowed_by(values, DecimalMark)) == 1:
                    self._shown.setdefault(separator, set()).update(allowed)

    def is_outline(self, column: SurveyedColumn) -> bool:
        """Where commas mark decimals, 1.1 and 1.2 number the items of a list."""
        return not isinstance(column.known, NumericType) and any(
            separator != WORKBOOK and _is_outline(values) and self._of_others(separator) is COMMA
            for separator, values in column.by_separator(NumberForm).items()
        )

    def marks(self, column: SurveyedColumn, *, is_declared: bool) -> dict[str, DecimalMark]:
        marks = {}
        for separator, values in column.by_separator(NumberForm).items():
            marked = [value for value in values if value.form.has_mark]
            mark = self._mark(separator, column.name, marked, is_declared) if marked else None
            if mark and separator != WORKBOOK:
                self._chooser.settle(separator, column.name, mark)
            marks[separator] = mark or self._chooser.given or self._of_others(separator) or POINT
        return marks

    def _mark(
        self, separator: str, name: str, values: list[Value], is_declared: bool
    ) -> DecimalMark | None:
        chooser = self._chooser
        if separator == WORKBOOK and chooser.given is None:
            return self._mark_in_sheet(values)
        if is_declared and not allowed_by(values, DecimalMark) and not chooser.was_settled(name):
            # The values in the other notation will be bad rows.
            return chooser.given or self._of_others(separator) or POINT
        if mark := chooser.shown(separator, name, values):
            return mark
        if (earlier := chooser.of_others(separator, ())) and earlier == self._of_others(separator):
            return earlier

        others = self._of_others(separator)
        if not all(value.form.is_plain for value in values):
            mark = others
        elif chooser.under_other_separators(name) <= {POINT}:
            # Spreadsheets use semicolons where the comma marks decimals and the point thousands.
            if others is POINT or (separator == "," and others is None):
                mark = POINT
            elif separator != ";" and separator not in self._shown:
                mark = POINT
                self._findings.notes.append(
                    f"{values[0]} is read with a decimal point; see --decimal-mark."
                )
        if mark is None:
            self._findings.ask(_QUESTION, values[0])
        return mark

    def _mark_in_sheet(self, values: list[Value]) -> DecimalMark:
        """A sheet's own numbers have points. Only those that it holds as text can be in doubt."""
        allowed, others = allowed_by(values, DecimalMark), self._shown.get(WORKBOOK, set())
        are_text = [value for value in values if not value.form.is_plain]
        if allowed == {COMMA} and are_text == values:
            return COMMA
        if allowed != {POINT} and (COMMA in others or (are_text and POINT not in others & allowed)):
            self._findings.ask(_QUESTION, (are_text or values)[0])
        return POINT

    def _of_others(self, separator: str) -> DecimalMark | None:
        return self._chooser.given or self._chooser.of_others(
            separator, self._shown.get(separator, ())
        )


def check_currency(column: SurveyedColumn, settled: str | None) -> None:
    """Amounts in two currencies must not be added up."""
    examples = {
        each.form.currency: each for values in column.by_file(NumberForm) for each in values
    }
    examples.pop("", None)
    expected = settled or next(iter(examples), None)
    for currency, value in examples.items():
        if currency != expected:
            raise FloodmarkError(
                f"{value} is in {currency}, and earlier values are in {expected}; "
                f"send it to another topic, or make the column text with --text {column.name!r}"
            )


def number_type(column: SurveyedColumn, marks: Mapping[str, DecimalMark]) -> DataType | None:
    """Return a type that changes no value: the topic's if possible, and None if there is none."""
    numbers: list[Digits] = [
        digits
        for separator, values in column.by_separator(NumberForm).items()
        for value in values
        if (digits := value.form.digits(marks[separator]))
    ]
    known, is_finite = column.known, Word.INFINITY not in column.forms
    whole = max((each.whole for each in numbers), default=0)
    scale = max((each.scale for each in numbers), default=0)
    are_doubles = all(each.fits_double for each in numbers)
    if known == FloatType() and all(each.whole + each.scale <= _FLOAT_DIGITS for each in numbers):
        return known
    if are_doubles and (known == DoubleType() or not is_finite):
        return DoubleType()
    if not is_finite:
        return None
    if (
        isinstance(known, DecimalType)
        and scale <= known.scale
        and whole <= known.precision - known.scale
    ):
        return known
    if all(each.fits_long for each in numbers) and not isinstance(known, DecimalType):
        return known if whole <= INTEGER_DIGITS.get(known, -1) else LongType()
    if isinstance(known, DecimalType):
        scale = max(scale, known.scale)
    elif are_doubles:
        return DoubleType()
    # The spare digits let later files with larger numbers keep the type.
    return DecimalType(MAX_DIGITS, scale) if whole + scale <= MAX_DIGITS else None
