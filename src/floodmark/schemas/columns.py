"""A table's types in the JSON that Spark has for them, so that they need no Spark."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import reduce

from floodmark.errors import UsageError
from floodmark.schemas.schema import ColumnType, InvalidSchema, Json

MAX_DECIMAL_DIGITS = 38
MAX_COLUMNS = 10_000
"""Nested ones too. A short schema can name one type so often that it has millions."""
SOLE_COLUMN = "value"
"""For a schema that has no fields, such as a bare string."""


def struct(fields: Mapping[str, ColumnType]) -> ColumnType:
    listed = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}}
        for name, kind in fields.items()
    ]
    return {"type": "struct", "fields": listed}


def array(element: ColumnType) -> ColumnType:
    return {"type": "array", "elementType": element, "containsNull": True}


def mapping(value: ColumnType) -> ColumnType:
    return {"type": "map", "keyType": "string", "valueType": value, "valueContainsNull": True}


def fields_of(kind: ColumnType) -> dict[str, ColumnType]:
    return {each["name"]: each["type"] for each in kind["fields"]}


def fields_within(kind: ColumnType) -> dict[str, ColumnType]:
    """Return those of a struct, also in an array or a map. Any other type has none."""
    while isinstance(kind, dict) and "fields" not in kind:
        kind = kind.get("elementType") or kind.get("valueType")
    return fields_of(kind) if isinstance(kind, dict) else {}


def kind_of(kind: ColumnType) -> str:
    return str(kind["type"]) if isinstance(kind, dict) else re.split(r"[( ]", kind)[0]


def digits_of(decimal: str) -> tuple[int, int]:
    precision, scale = map(int, re.findall(r"\d+", decimal))
    return precision, scale


def checked_name(name: str, language: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UsageError(
            f"{language} cannot have a field named {name!r}: only letters, digits and _ may be in "
            "one. Rename the column, or use json-schema"
        )
    return name


def type_name(text: str) -> str:
    """Turn `daily-orders` into `DailyOrders`."""
    name = "".join(each[:1].upper() + each[1:] for each in re.findall(r"[A-Za-z0-9]+", text))
    return name if name[:1].isalpha() else f"Record{name}"


def unsupported(kind: ColumnType, name: str, language: str) -> UsageError:
    return UsageError(f"{language} has no type for column {name}, of {kind_of(kind)}: cast it")


class ColumnCount:
    def __init__(self) -> None:
        self._count = 0

    def add(self) -> None:
        self._count += 1
        if self._count > MAX_COLUMNS:
            raise InvalidSchema(
                f"the schema has over {MAX_COLUMNS:,} columns, nested ones included"
            )


def type_of_values(values: Iterable[Json], name: str = "") -> ColumnType:
    """For a few values at hand. Numbers with places are decimals if a double would change them."""
    present = [each for each in values if each is not None]
    kinds = set(map(type, present))
    if kinds == {dict}:
        names = reduce(dict.__or__, present)
        return struct(
            {one: type_of_values((each.get(one) for each in present), one) for one in names}
        )
    if kinds == {list}:
        return array(type_of_values((one for each in present for one in each), name))
    if kinds in ({int, Decimal}, {Decimal}):
        if all(Decimal(repr(float(each))) == each for each in present):
            return "double"
        scale = max(-int(Decimal(each).as_tuple().exponent) for each in present)
        return f"decimal({MAX_DECIMAL_DIGITS},{min(max(scale, 0), MAX_DECIMAL_DIGITS)})"
    if len(kinds) != 1:
        # A guess that is registered could never be taken back.
        cause = "values of several types" if kinds else "no value that shows its type"
        raise UsageError(f"field {name} has {cause}: give --schema")
    return {bool: "boolean", int: "long", str: "string"}[kinds.pop()]
