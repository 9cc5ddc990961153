"""Give each Arrow type one that Spark has. Where none keeps the meaning, that is standard text."""

import json
import struct
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow
import pyarrow.compute
from pyarrow import types

from floodmark.pipeline.schema.widening import MAX_DIGITS

HAS_INTERVALS = b"floodmark.intervals"
"""In a schema's metadata: its values of 12 bytes are Parquet's intervals, which Arrow lacks."""

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_PLAINER = {
    pyarrow.uint8(): pyarrow.int16(),
    pyarrow.uint16(): pyarrow.int32(),
    pyarrow.uint32(): pyarrow.int64(),
    pyarrow.uint64(): pyarrow.decimal128(20),
    pyarrow.float16(): pyarrow.float32(),
    pyarrow.date64(): pyarrow.date32(),
    pyarrow.large_string(): pyarrow.string(),
    pyarrow.string_view(): pyarrow.string(),
    pyarrow.large_binary(): pyarrow.binary(),
    pyarrow.binary_view(): pyarrow.binary(),
}
_LISTS = (
    pyarrow.ListArray,
    pyarrow.LargeListArray,
    pyarrow.FixedSizeListArray,
    pyarrow.ListViewArray,
    pyarrow.LargeListViewArray,
)


def spark_knows(field: Any) -> bool:
    """Return whether Spark's Parquet reader keeps the meaning of this column."""
    return not any(
        _extension(each) not in (None, "arrow.json")
        or types.is_null(kind := each.type)
        or types.is_float16(kind)
        or types.is_time(kind)
        or types.is_duration(kind)
        or _counts_nanoseconds(kind)
        or (types.is_decimal(kind) and kind.precision > MAX_DIGITS)
        for each in _fields_within(field)
    )


def may_have_nanoseconds(field: Any) -> bool:
    return any(_counts_nanoseconds(each.type) for each in _fields_within(field))


@dataclass(slots=True)
class Converter:
    """Converts one column, and whatever is nested in it."""

    has_intervals: bool = False
    keeps_nanoseconds: bool = False
    """As text, since Spark's timestamps end at microseconds."""
    has_cut_nanoseconds: bool = False

    def convert(self, array: Any, field: Any) -> Any:
        if (name := _extension(field)) is not None:
            return self._extension(name, array, field)
        if types.is_dictionary(array.type):
            return self._within(array.dictionary).take(array.indices)
        if types.is_run_end_encoded(array.type):
            return self._within(pyarrow.compute.run_end_decode(array))
        if types.is_union(array.type):
            raise ValueError(f"column {field.name!r} is a union; save it as a struct")
        return self._nested(array) if types.is_nested(array.type) else self._scalar(array)

    def _within(self, array: Any) -> Any:
        return self.convert(array, pyarrow.field("", array.type))

    def _nested(self, array: Any) -> Any:
        kind, nulls = array.type, array.is_null()
        if types.is_map(kind):
            array = pyarrow.concat_arrays([array])
            keys = self.convert(array.keys, kind.key_field)
            items = self.convert(array.items, kind.item_field)
            return pyarrow.MapArray.from_arrays(array.offsets, keys, items, mask=nulls)
        if isinstance(array, _LISTS):
            lengths = pyarrow.compute.list_value_length(array).cast("int32").fill_null(0)
            ends = pyarrow.compute.cumulative_sum_checked(lengths)
            offsets = pyarrow.concat_arrays([pyarrow.array([0], "int32"), ends])
            items = self.convert(array.flatten(), kind.value_field)
            return pyarrow.ListArray.from_arrays(offsets, items, mask=nulls)
        fields = list(map(self.convert, array.flatten(), kind))
        names = [each.name for each in kind]
        return pyarrow.StructArray.from_arrays(fields, names, mask=nulls) if fields else array

    def _scalar(self, array: Any) -> Any:
        kind = array.type
        if kind in _PLAINER:
            return array.cast(_PLAINER[kind])
        if types.is_timestamp(kind):
            return self._timestamps(array)
        if types.is_time(kind):
            counts = array.view(f"int{kind.bit_width}")
            return _as_text(counts, lambda count: _time_of_day(count * _NANOSECONDS[kind.unit]))
        if types.is_duration(kind):
            counts = array.view("int64")
            return _as_text(counts, lambda count: _period(0, 0, count * _NANOSECONDS[kind.unit]))
        if types.is_interval(kind):
            return _as_text(array, lambda parts: _period(*parts))
        if types.is_decimal(kind):
            if 0 <= kind.scale <= kind.precision <= MAX_DIGITS:
                return array.cast(pyarrow.decimal128(kind.precision, kind.scale))
            return _as_text(array, lambda number: f"{number:f}")
        if types.is_fixed_size_binary(kind):
            is_interval = self.has_intervals and kind.byte_width == 12
            return _as_text(array, parquet_interval) if is_interval else array.cast("binary")
        return array

    def _timestamps(self, array: Any) -> Any:
        zone = array.type.tz and "UTC"
        if _counts_nanoseconds(array.type):
            if self.keeps_nanoseconds:
                texts = array.view(pyarrow.timestamp("ns", zone)).cast("string")
                return pyarrow.compute.replace_substring(texts, " ", "T")
            cut = array.cast(pyarrow.timestamp("us", zone), safe=False)
            self.has_cut_nanoseconds |= not cut.cast(array.type).equals(array)
            return cut
        return array.cast(pyarrow.timestamp("us", zone))

    def _extension(self, name: str, array: Any, field: Any) -> Any:
        storage = array.storage if isinstance(array, pyarrow.ExtensionArray) else array
        match name:
            case "arrow.uuid":
                return _as_text(storage, lambda content: str(uuid.UUID(bytes=content)))
            case "arrow.bool8":
                return storage.cast("bool")
            case "pandas.period":
                import pandas

                frequency = _setting(field, "freq")
                return _as_text(storage, lambda at: str(pandas.Period(ordinal=at, freq=frequency)))
            case "pandas.interval":
                ends = self._within(storage)
                closed = pyarrow.repeat(_setting(field, "closed"), len(ends))
                return pyarrow.StructArray.from_arrays(
                    [*ends.flatten(), closed], ["left", "right", "closed"], mask=ends.is_null()
                )
        return self._within(storage)


def parquet_interval(content: bytes) -> str:
    """Avro's durations have the same form."""
    months, days, milliseconds = struct.unpack("<3I", content)
    return _period(months, days, milliseconds * _NANOSECONDS["ms"])


def _as_text(array: Any, spell: Callable[[Any], str]) -> Any:
    values = array.to_pylist()
    return pyarrow.array([None if each is None else spell(each) for each in values], "string")


def _time_of_day(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    digits = f".{fraction:09}".rstrip("0") if fraction else ""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{digits}"


def _period(months: int, days: int, nanoseconds: int) -> str:
    """Return an ISO 8601 duration. Hours do not become days, which are not all equally long."""
    sign = "-" * (nanoseconds < 0)
    minutes, rest = divmod(abs(nanoseconds), 60 * 10**9)
    clock = {
        "H": Decimal(minutes // 60),
        "M": Decimal(minutes % 60),
        "S": Decimal(rest).scaleb(-9).normalize(),
    }
    date = "".join(f"{count}{unit}" for unit, count in {"M": months, "D": days}.items() if count)
    if not date:
        time = "".join(f"{count:f}{unit}" for unit, count in clock.items() if count)
        return f"{sign}PT{time or '0S'}"
    time = "".join(f"{sign}{count:f}{unit}" for unit, count in clock.items() if count)
    return f"P{date}T{time}".removesuffix("T")


def _counts_nanoseconds(kind: Any) -> bool:
    return bool(types.is_timestamp(kind) and kind.unit == "ns")


def _extension(field: Any) -> str | None:
    """An extension type that no imported library has registered shows only in the metadata."""
    if isinstance(field.type, pyarrow.BaseExtensionType):
        return str(field.type.extension_name)
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() or None


def _setting(field: Any, name: str) -> Any:
    if isinstance(field.type, pyarrow.BaseExtensionType):
        return getattr(field.type, name)
    return json.loads(field.metadata[b"ARROW:extension:metadata"])[name]


def _fields_within(field: Any) -> Iterator[Any]:
    yield field
    kind = field.type
    if isinstance(kind, pyarrow.BaseExtensionType):
        yield from _fields_within(pyarrow.field("", kind.storage_type))
    elif types.is_dictionary(kind):
        yield from _fields_within(pyarrow.field("", kind.value_type))
    else:
        for index in range(kind.num_fields):
            yield from _fields_within(kind.field(index))
