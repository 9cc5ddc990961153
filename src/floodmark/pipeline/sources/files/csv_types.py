"""Choose each CSV column's type and notation from the kinds of its values."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    BooleanType,
    ByteType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    IntegralType,
    LongType,
    NullType,
    NumericType,
    ShortType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.errors import FloodmarkError
from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.sources.files import text_types
from floodmark.pipeline.sources.files.column_names import column_for, matching
from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.text_types import ANYTHING, NUMBERS, ORDERS, Kind

_TIMES = (DateType, TimestampType, TimestampNTZType)
_MAX_DECIMAL_DIGITS = 38
_INTEGER_BITS: dict[DataType, int] = {ByteType(): 8, ShortType(): 16, IntegerType(): 32}


@dataclass(frozen=True, slots=True)
class Seen:
    """One column's values in the files of one separator."""

    kinds: Kind = ANYTHING
    typed_kinds: Kind = ANYTHING  # leaving out plain text
    is_mostly_typed: bool = False

    @classmethod
    def among(cls, counts: Mapping[Kind, int]) -> "Seen":
        typed = {kinds: count for kinds, count in counts.items() if kinds & ~Kind.LOOKS_TYPED}
        looking_typed = sum(
            count
            for kinds, count in counts.items()
            if Kind.LOOKS_TYPED in kinds and Kind.MISSING not in kinds
        )
        return cls(_common(counts), _common(typed), looking_typed > counts.get(Kind(0), 0))


@dataclass(frozen=True, slots=True)
class TypedColumn:
    name: str
    cell: str  # SQL for its text
    type: DataType
    # By separator, where Spark's casts would not read the numbers as they stand.
    marks: Mapping[str, DecimalMark] = field(default_factory=dict)
    order: DateOrder | None = None

    def text(self) -> str:
        """Return SQL for the value as Spark's casts read it, or null if it is missing."""
        value = text_types.unless_missing(self.cell)
        if self.order is not None:
            return text_types.iso_time(value, self.order)
        cases = " ".join(
            f"WHEN {ord(separator)} THEN {_in_notation(value, mark)}"
            for separator, mark in self.marks.items()
        )
        return f"CASE separator {cases} ELSE {value} END" if cases else value

    def value(self) -> Column:
        """Return the value, or null if it is missing or does not fit."""
        if isinstance(self.type, StringType):
            return functions.expr(f"nullif({self.cell}, '')")
        if self.cell == "NULL":
            return functions.lit(None).cast(self.type)
        return functions.expr(self.text()).try_cast(self.type)

    def problem(self) -> Column:
        is_there = functions.expr(f"{text_types.unless_missing(self.cell)} IS NOT NULL")
        reason = f"column {self.name!r} is not {self.type.simpleString()}"
        return functions.when(is_there & self.value().isNull(), reason)


def _in_notation(value: str, mark: DecimalMark) -> str:
    """Under --schema, 007 and +1 are numbers too; but 1.5 is not where the comma marks decimals."""
    as_it_stands = (
        value if mark is DecimalMark.POINT else f"IF(contains({value}, '.'), NULL, {value})"
    )
    return f"coalesce({text_types.plain_number(value, mark)}, {as_it_stands})"


class TypeChooser:
    def __init__(
        self,
        reading: Reading,
        rows: DataFrame,
        names: Sequence[str],
        seen: Sequence[Mapping[str, Seen]],
    ) -> None:
        """`rows` are the good rows, and `seen` holds each column's values by separator."""
        self._reading, self._rows, self._names, self._seen = reading, rows, names, seen
        self._as_text = {
            column_for("--text", name, names)
            for name in reading.options.text_columns
            if matching(name, names) or not matching(name, reading.known.names)
        }
        self._kept_as_text: list[str] = []

    def columns(self) -> list[TypedColumn]:
        choose = self._inferred if self._reading.schema is None else self._declared
        return [
            self._column(index, StringType()) if name in self._as_text else choose(index)
            for index, name in enumerate(self._names)
        ]

    def notes(self) -> list[str]:
        note = (
            f"Kept as text, since a type would change or guess at some value: "
            f"{listed(self._kept_as_text)}. See --schema, --decimal-mark and --date-order."
        )
        return [note] if self._kept_as_text else []

    def _column(
        self,
        index: int,
        data_type: DataType,
        marks: Mapping[str, DecimalMark] | None = None,
        order: DateOrder | None = None,
    ) -> TypedColumn:
        needed = {
            separator: mark
            for separator, mark in (marks or {}).items()
            if mark is DecimalMark.COMMA
            or Kind.PLAIN_NUMBER not in self._seen[index][separator].typed_kinds
        }
        return TypedColumn(self._names[index], f"get(cells, {index})", data_type, needed, order)

    def _declared(self, index: int) -> TypedColumn:
        assert self._reading.schema is not None
        data_type = self._reading.schema.fields[index].dataType
        kinds = {separator: seen.typed_kinds for separator, seen in self._seen[index].items()}
        options = self._reading.options
        if isinstance(data_type, NumericType):
            marks = {
                separator: options.decimal_mark
                or self._mark(index, separator, each, is_declared=True)
                or self._file_mark(separator)
                or DecimalMark.POINT
                for separator, each in kinds.items()
            }
            return self._column(index, data_type, marks)
        if isinstance(data_type, _TIMES) and Kind.ISO not in (common := _common(kinds.values())):
            return self._column(
                index, data_type, order=options.date_order or self._order(index, common)
            )
        return self._column(index, data_type)

    def _inferred(self, index: int) -> TypedColumn:
        name, known_schema = self._names[index], self._reading.known
        known = known_schema[name].dataType if name in known_schema.names else NullType()
        kinds = {separator: seen.kinds for separator, seen in self._seen[index].items()}
        common = _common(kinds.values())
        if isinstance(known, StringType):
            return self._column(index, known)
        if Kind.EMPTY in common or (Kind.MISSING in common and known != NullType()):
            return TypedColumn(name, "NULL", known)
        if Kind.MISSING in common:
            return self._column(index, StringType())
        if Kind.BOOLEAN in common:
            return self._column(index, BooleanType())
        if (time := text_types.time_type(common)) is not None:
            if Kind.ISO in common:
                return self._column(index, time)
            if order := self._order(index, common):
                return self._column(index, time, order=order)
        elif number := self._number(index, kinds, known):
            return number
        if any(seen.is_mostly_typed for seen in self._seen[index].values()):
            self._kept_as_text.append(name)
        return self._column(index, StringType())

    def _number(self, index: int, kinds: Mapping[str, Kind], known: DataType) -> TypedColumn | None:
        if not all(each & (Kind.POINT_NUMBER | Kind.COMMA_NUMBER) for each in kinds.values()):
            return None
        marks = {}
        for separator, each in kinds.items():
            if (mark := self._mark(index, separator, each)) is None:
                return None
            marks[separator] = mark
        is_long = all(text_types.fits_long(kinds[each], marks[each]) for each in kinds)
        is_double = all(text_types.fits_double(kinds[each], marks[each]) for each in kinds)
        text = self._column(index, known, marks).text()

        data_type: DataType
        if (known == DoubleType() and is_double) or self._fits(text, known, is_long, is_double):
            data_type = known
        elif is_long:
            data_type = LongType()
        elif is_double:
            data_type = DoubleType()
        else:
            whole, scale = self._digits(text)
            if whole + scale > _MAX_DECIMAL_DIGITS:
                return None
            # The spare digits let later files with larger numbers keep the type.
            data_type = DecimalType(_MAX_DECIMAL_DIGITS, scale)
        return self._column(index, data_type, marks)

    def _fits(self, text: str, known: DataType, is_long: bool, is_double: bool) -> bool:
        """Tell whether the numbers fit a narrow type, which takes another pass over the files."""
        if isinstance(known, DecimalType):
            whole, scale = self._digits(text)
            return scale <= known.scale and whole <= known.precision - known.scale
        if isinstance(known, IntegralType) and known in _INTEGER_BITS and is_long:
            limit = 2 ** (_INTEGER_BITS[known] - 1)
            return self._rows.where(
                f"bigint({text}) NOT BETWEEN {-limit} AND {limit - 1}"
            ).isEmpty()
        if isinstance(known, FloatType) and is_double:
            return self._rows.where(f"double(string(float({text}))) != double({text})").isEmpty()
        return False

    def _digits(self, text: str) -> tuple[int, int]:
        """Return the most digits before and after the point."""
        exponent = r"coalesce(int(nullif(regexp_extract(number, r'[eE](.+)'), '')), 0)"
        ((whole, scale),) = (
            self._rows.selectExpr(f"{text} AS number")
            .selectExpr(
                rf"max(length(regexp_extract(number, r'\A-?0?(\d*)')) + {exponent})",
                rf"max(length(regexp_extract(number, r'\.(\d*?)0*(?:[eE]|\z)')) - {exponent})",
            )
            .collect()
        )
        return max(whole or 0, 0), max(scale or 0, 0)

    def _mark(
        self, index: int, separator: str, kinds: Kind, is_declared: bool = False
    ) -> DecimalMark | None:
        """Return the column's decimal mark, or None if these are not numbers."""
        possible = [mark for mark in DecimalMark if NUMBERS[mark] in kinds]
        if given := self._reading.options.decimal_mark:
            return given if given in possible else None
        if possible == [DecimalMark.COMMA] and not is_declared:
            # Beside commas, "1,2" is as likely a list.
            return None if separator == "," or Kind.IP_ADDRESS in kinds else DecimalMark.COMMA
        if len(possible) < 2:
            return next(iter(possible), None)
        if Kind.SAME_EITHER_WAY in kinds:
            return DecimalMark.POINT

        # Spreadsheets use semicolons where the comma marks decimals and the point thousands.
        elsewhere = self._file_mark(separator)
        if Kind.PLAIN_NUMBER in kinds:
            if elsewhere is DecimalMark.POINT or (separator != ";" and elsewhere is None):
                return DecimalMark.POINT
        elif elsewhere is not None:
            return elsewhere
        raise self._ambiguous(
            index,
            "has a mark that may set off decimals or thousands; "
            "give --decimal-mark point or --decimal-mark comma",
            f"separator = {ord(separator)}",
        )

    def _file_mark(self, separator: str) -> DecimalMark | None:
        """Return the mark that the columns agree on, where their values allow only one."""
        settled = set()
        for name, column in zip(self._names, self._seen, strict=True):
            kinds = column.get(separator, Seen()).kinds
            possible = [mark for mark in DecimalMark if NUMBERS[mark] in kinds]
            if len(possible) == 1 and Kind.IP_ADDRESS not in kinds and name not in self._as_text:
                settled.add(possible[0])
        if separator == ",":
            settled.discard(DecimalMark.COMMA)
        return settled.pop() if len(settled) == 1 else None

    def _order(self, index: int, kinds: Kind) -> DateOrder | None:
        possible = [order for order in DateOrder if ORDERS[order] in kinds]
        if Kind.SAME_EITHER_WAY in kinds and possible:
            return possible[0]
        if given := self._reading.options.date_order:
            return given if given in possible else None
        if len(possible) < 2:
            return next(iter(possible), None)
        raise self._ambiguous(
            index, "may have the day or the month first; give --date-order dmy or --date-order mdy"
        )

    def _ambiguous(self, index: int, cause: str, among: str = "true") -> FloodmarkError:
        either = Kind.POINT_NUMBER | Kind.DAY_FIRST
        ((rank, value),) = (
            self._rows.where(among)
            .selectExpr("rank", f"explode(array(get(cells, {index}))) AS cell")
            .selectExpr("*", f"explode(array({text_types.kinds_of('cell')})) AS kinds")
            .where(f"kinds & {either:d} != 0 AND kinds & {Kind.SAME_EITHER_WAY:d} = 0")
            .select("rank", "cell")
            .take(1)
        )
        name = self._names[index]
        return FloodmarkError(
            f"{self._reading.files[rank]}: {value!r} in column {name!r} {cause}, "
            f"or keep the column as it is with --text {name!r}"
        )


def _common(kinds: Iterable[Kind]) -> Kind:
    return functools.reduce(operator.and_, kinds, ANYTHING)
