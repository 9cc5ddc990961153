"""Choose the order of day and month, and the type, of each column of dates or times."""

from collections.abc import Sequence

from pyspark.sql.types import DataType, DateType, TimestampNTZType, TimestampType

from floodmark.pipeline.sources.files.options import DateOrder
from floodmark.pipeline.sources.files.untyped.choices import Chooser, Value, allowed_by
from floodmark.pipeline.sources.files.untyped.codes import names_a_code
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.findings import Findings
from floodmark.pipeline.sources.files.untyped.times import Kind, TimeForm

TIME_TYPES = (DateType, TimestampType, TimestampNTZType)
_QUESTION = "may have the day or the month first; give --date-order dmy or --date-order mdy"


def time_type(column: SurveyedColumn, given: DateOrder | None) -> DataType | None:
    """Return None unless all values are times of one kind, in one order for each file."""
    kinds = {form.kind if isinstance(form, TimeForm) else None for form in column.forms}
    has_short_years = any(
        isinstance(form, TimeForm) and form.has_short_year for form in column.forms
    )
    if has_short_years and names_a_code(column.name):
        return None
    # Where the topic has times, a file in two orders is an error, which `Chooser` raises.
    for values in () if isinstance(column.known, TIME_TYPES) else column.by_file(TimeForm):
        allowed = allowed_by(values, DateOrder)
        if not allowed or (given and given not in allowed):
            return None
    if kinds == {Kind.DATE} and column.known != TimestampNTZType():
        return DateType()
    # Spreadsheets leave out the time of a midnight.
    if kinds <= {Kind.DATE, Kind.LOCAL}:
        return TimestampNTZType()
    return TimestampType() if kinds == {Kind.INSTANT} else None


class TimeColumns:
    def __init__(
        self, chooser: Chooser[DateOrder], columns: Sequence[SurveyedColumn], findings: Findings
    ) -> None:
        """`columns` are all those that hold times, since each may show the others' order."""
        self._chooser, self._findings = chooser, findings
        self._shown: dict[str, set[DateOrder]] = {}
        for column in columns:
            for separator, values in column.by_separator(TimeForm).items():
                if len(allowed := allowed_by(_telling(values), DateOrder)) == 1:
                    self._shown.setdefault(separator, set()).update(allowed)

    def orders(self, column: SurveyedColumn, *, is_declared: bool) -> dict[str, DateOrder] | None:
        """Return None for what may be no dates at all, such as an unexplained 1/2/24."""
        chooser, orders = self._chooser, {}
        by_separator = column.by_separator(TimeForm)
        for separator, values in by_separator.items():
            doubtful = [value for value in values if value.form.depends_on_choice]
            order = None
            if doubtful:
                everywhere = allowed_by(
                    _telling([each for some in by_separator.values() for each in some]), DateOrder
                )
                if len(everywhere) > 1:
                    everywhere = chooser.under_other_separators(column.name)
                order = (
                    chooser.shown(separator, column.name, _telling(values))
                    or chooser.of_others(separator, self._shown.get(separator, ()))
                    or (everywhere.pop() if len(everywhere) == 1 else None)
                )
                # No other column can show where this one has its year.
                if not _telling(doubtful) and not (
                    is_declared or isinstance(column.known, TIME_TYPES)
                ):
                    order = chooser.given
                is_short = all(value.form.has_short_year for value in doubtful)
                is_optional = not is_declared and not isinstance(column.known, TIME_TYPES)
                if is_short and is_optional and order not in allowed_by(values, DateOrder):
                    return None
                if order is None:
                    self._findings.ask(_QUESTION, doubtful[0])
                else:
                    chooser.settle(separator, column.name, order)
            orders[separator] = order or chooser.given or DateOrder.DMY
        if short := [
            form for form in column.forms if isinstance(form, TimeForm) and form.has_short_year
        ]:
            self._findings.notes.append(f"{column.example(short)} is read as a date after 1999.")
        return orders


def _telling(values: Sequence[Value]) -> list[Value]:
    """24/03/15 does not show that the day comes first."""
    return [value for value in values if not value.form.may_begin_with_year]
