"""Where a JSON object and a schema disagree, in the ways that Spark's parser passes over.

The checks are written as SQL text, since building them column by column takes a round trip to the
JVM for each operator. Each gives a sentence about the first fault, or null. They see no object
that `pattern.py` accepts, so that must leave out whatever a new check would refuse.
"""

import json
from collections.abc import Callable, Iterable, Iterator

from pyspark.sql.types import (
    ArrayType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    IntegralType,
    MapType,
    StringType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.pipeline.schema.names import literal
from floodmark.pipeline.schema.types import contains
from floodmark.pipeline.schema.usage import OTHERS, with_unused_names

NUMBER = r"\A-?(?:0|[1-9]\d*+)(?:\.\d++)?+(?:[eE][+-]?\d{1,4}+)?+\z"
# As seconds, a number this large would be after the year 5000, so it counts milliseconds.
FIRST_MILLISECOND = 10**11
# Spark's parser overflows from here on.
_LAST_MILLISECOND = 9 * 10**12
_LONG_NUMBER = r"[\d.]{16}"
# Spark reads these through a double even into a variant.
_TOO_LONG_FOR_A_VARIANT = r"[:,\[]\s*+(-?(?:(?:\d\.?){39,}+|(?:\d\.?){18,}+(?=[eE]))[-+eE\d]*+)"
# Spark reads "1,5" as 15, and the code "02134" as 2134.
_NO_PLAIN_NUMBER = r",|\A0\d"
# Spark reads "20240228" as a count of days, "2024" as New Year's Day, and "10:30" as a time today.
_DAY = r"\s*+[+-]?+\d{4,7}+-\d\d?+-\d\d?+"
_MIDNIGHT = rf"{_DAY}(?:[T ][0:.]*+ ?+(?:Z|UTC|[+-]\d\d(?::?\d\d)?+)?+)?+\s*+"
_HUGE_EXPONENT = r"\d[eE]\+?+\d{3}"
_NANOSECONDS = r":\d\d\.\d{6}0*+[1-9]"
_FIRST_OF_A_SUSPECT = r'[0-9.:",\[]'
_MAX_VALUE_LENGTH = 40


def fields_of(variant: str) -> str:
    return f"try_cast({variant} AS MAP<STRING, VARIANT>)"


def matches(text: str, pattern: str) -> str:
    return f"({text} RLIKE {literal(pattern)})"


def is_number(kind: str) -> str:
    return f"(left({kind}, 6) IN ('BIGINT', 'DOUBLE', 'DECIMA'))"


def scale_of(number: str) -> str:
    """Return how many places a number's text has, once its exponent is applied."""
    places = "length(regexp_extract({}, {}))".format(number, literal(r"\.(\d*[1-9])"))
    return f"greatest({places} - {_exponent(number)}, 0)"


def whole_digits_of(number: str) -> str:
    digits = "length(regexp_extract({}, {}))".format(number, literal(r"\A-?0*(\d*)"))
    return f"greatest({digits} + {_exponent(number)}, 0)"


def changes_as_double(number: str) -> str:
    """Compare significant digits, since the number may be too long for any decimal."""

    def digits(text: str) -> str:
        mantissa = f"translate(substring_index(upper({text}), 'E', 1), '-.', '')"
        return f"btrim({mantissa}, '0')"

    through_double = f"string(try_cast({number} AS DOUBLE))"
    return f"(length({digits(number)}) > 15 AND {digits(number)} != {digits(through_double)})"


def unlisted_field(text: str, names: str, schema: StructType, usage: StructType) -> str:
    """Find a field that the schema lacks, in the structs that are used whole."""
    usage = with_unused_names(usage, schema)
    found = [_first_other(names, usage, "")]
    if any(contains(field.dataType, StructType) for field in usage):
        found.append(_search(f"try_parse_json({text})", usage, "", _unlisted_in))
    return f"concat('the schema lacks the field ', coalesce({', '.join(found)}))"


def misfit_value(text: str, row: str, schema: StructType) -> str:
    """Name a value that Spark's parser has failed on."""
    read = f"json_object_keys(to_json({row}, map('ignoreNullFields', 'true')))"

    def in_struct(fields: str, kind: StructType, path: str) -> str:
        if not path:
            # The parser has left such a field null, which is quicker to see.
            return _in_leaves(fields, kind, path, lambda v: f"NOT array_contains({read}, {v.name})")
        leaves = (f for f in kind if not _is_nested(f.dataType))
        tests = (_misfit(f"{fields}[{literal(f.name)}]", f.dataType, path + f.name) for f in leaves)
        return f"coalesce({', '.join([*tests, 'string(NULL)'])})"

    found = _search(f"try_parse_json({text})", schema, "", in_struct, _misfit)
    return f"coalesce({found}, 'a value does not fit the schema')"


def changed_value(text: str, schema: StructType, inferred: set[str]) -> str:
    """Find a value that its type would cut, round or misread."""
    patterns = {
        pattern
        for field in schema
        for pattern in _suspects(field.dataType, field.name, field.name in inferred)
    }
    if not patterns:
        return "string(NULL)"

    def is_strict(path: str) -> bool:
        return any(f"{path}.".startswith(f"{name}.") for name in inferred)

    def in_struct(fields: str, kind: StructType, path: str) -> str:
        names = ", ".join(literal(name) for name in inferred) if not path else ""

        def test(leaf: _Leaf) -> str:
            strict = f"{leaf.name} IN ({names})" if names else str(is_strict(path[:-1]))
            return _is_changed(
                leaf.value, leaf.kind, (f.dataType for f in kind), text, strict, is_top=not path
            )

        return _in_leaves(fields, kind, path, test)

    def in_item(value: str, kind: DataType, path: str) -> str:
        if _is_nested(kind):
            return "string(NULL)"
        name = literal(_type_name(kind))
        test = _is_changed(value, name, [kind], text, str(is_strict(path)), is_top=False)
        return f"CASE WHEN {test} THEN {_complaint(value, literal(path), name)} END"

    # The pattern spares most objects another parse.
    found = _search(f"try_parse_json({text})", schema, "", in_struct, in_item)
    return f"CASE WHEN {matches(text, _any_of(patterns))} THEN {found} END"


def _any_of(suspects: set[str]) -> str:
    """Join patterns into one. Java would try each at every character, so the first is tested once.

    Those that begin with a quote share it, and must have no `|` outside brackets.
    """
    by_name = [each[1:] for each in sorted(suspects) if each.startswith('"')]
    others = [each for each in sorted(suspects) if not each.startswith('"')]
    names = [f'"(?:{"|".join(by_name)})'] if by_name else []
    return f"(?={_FIRST_OF_A_SUSPECT})(?:{'|'.join(others + names)})"


def _is_changed(
    value: str, kind: str, kinds: Iterable[DataType], text: str, strict: str, *, is_top: bool
) -> str:
    """`kind` is SQL for the name of the value's type, which is one of `kinds`."""
    spelled, found = f"try_cast({value} AS STRING)", f"schema_of_variant({value})"
    too_long = f"regexp_extract_all({text}, {literal(_TOO_LONG_FOR_A_VARIANT)})"
    is_it = f"contains({spelled}, string(try_cast(number AS DOUBLE)))"
    is_rounded = f"(contains({found}, 'DOUBLE') AND exists({too_long}, number -> {is_it}))"
    too_large = _LAST_MILLISECOND if is_top else FIRST_MILLISECOND
    # Only at the top does a text field get a number's own digits.
    is_long_fraction = f"contains({found}, 'DECIMAL') AND {matches(spelled, _LONG_NUMBER)}"
    places = f"int(substring_index(btrim({kind}, ')'), ',', -1))"
    has_day = matches(spelled, rf"\A{_DAY}")
    tests = {
        "DATE": "NOT " + matches(spelled, rf"\A{_MIDNIGHT}\z"),
        "TIMESTAMP": f"{matches(spelled, _NANOSECONDS)} OR {found} = 'STRING' AND NOT {has_day} "
        f"OR {is_number(found)} AND abs(try_cast({value} AS DOUBLE)) >= {too_large}",
        "DECIMAL": f"{is_rounded} OR {matches(spelled, _NO_PLAIN_NUMBER)} "
        f"OR {scale_of(spelled)} > {places}",
        "DOUBLE": f"{found} = 'DOUBLE' AND endswith({spelled}, 'Infinity') "
        f"OR {strict} AND ({is_rounded} OR {changes_as_double(spelled)})",
        "STRING": f"{is_rounded} OR {strict} AND {is_number(found)}"
        + ("" if is_top else f" OR {is_long_fraction}"),
    }
    names = [_type_name(each) for each in kinds]
    cases = [
        f"WHEN startswith({kind}, '{start}') THEN {test}"
        for start, test in tests.items()
        if any(name.startswith(start) for name in names)
    ]
    return f"CASE {' '.join(cases)} END" if cases else "false"


def _suspects(kind: DataType, name: str | None, strict: bool) -> Iterator[str]:
    """Yield patterns of which the text must match one, if a value in it is changed.

    Each match must begin with `_FIRST_OF_A_SUSPECT`.
    """
    if isinstance(kind, StructType):
        for field in kind:
            yield from _suspects(field.dataType, field.name, strict)
    elif isinstance(kind, ArrayType | MapType):
        yield from _suspects(_item_type(kind), None, strict)
    elif isinstance(kind, DateType):
        yield f'{_value_start(name)}"(?!{_MIDNIGHT}")'
    elif isinstance(kind, TimestampType | TimestampNTZType):
        yield rf"{_NANOSECONDS}|\d{{12}}"
        yield f'{_value_start(name)}"(?!{_DAY})'
    elif isinstance(kind, DecimalType):
        yield rf"\.\d{{{kind.scale}}}0*+[1-9]|\d[eE]-|\"[-+.\d]*+,[.,\d]|\"0\d"
    elif isinstance(kind, DoubleType):
        yield from (_HUGE_EXPONENT, _LONG_NUMBER) if strict else (_HUGE_EXPONENT,)
    elif isinstance(kind, StringType):
        yield from (_LONG_NUMBER, rf"{_value_start(name)}[-\d]") if strict else (_LONG_NUMBER,)


def _value_start(name: str | None) -> str:
    """Match up to a field's value, or up to any value if its name has several spellings."""
    is_simple = name is not None and json.dumps(name) == f'"{name}"' and "/" not in name
    return (rf'"\Q{name}\E"\s*+:' if is_simple else r"[:,\[]") + r"\s*+"


class _Leaf:
    """SQL for any one field of a struct that holds no others."""

    def __init__(self, kinds: str) -> None:
        self.name, self.value, self.kind = "leaf.key", "leaf.value", f"{kinds}[leaf.key]"


def _in_leaves(fields: str, kind: StructType, path: str, test: Callable[[_Leaf], str]) -> str:
    """One test serves all of the fields, so that a wide table's plan stays small."""
    leaves = [field for field in kind if not _is_nested(field.dataType)]
    if not leaves:
        return "string(NULL)"
    pairs = (f"{literal(each.name)}, {literal(_type_name(each.dataType))}" for each in leaves)
    leaf = _Leaf(f"map({', '.join(pairs)})")
    is_given = f"{leaf.kind} IS NOT NULL AND NOT is_variant_null({leaf.value})"
    complaint = _complaint(leaf.value, f"concat({literal(path)}, {leaf.name})", leaf.kind)
    check = f"CASE WHEN {is_given} AND {test(leaf)} THEN {complaint} END"
    return f"array_min(transform(map_entries({fields}), leaf -> {check}))"


def _misfit(value: str, kind: DataType, path: str) -> str:
    found = f"schema_of_variant({value})"
    if _is_nested(kind):
        fits = f"startswith({found}, '{'ARRAY' if isinstance(kind, ArrayType) else 'OBJECT'}')"
    else:
        alone = f"concat('{{\"v\":', to_json({value}), '}}')"
        fits = f"from_json({alone}, 'v {_type_name(kind)}').v IS NOT NULL"
        # A variant drops the fraction of 1.0, which the parser does not take for a whole number.
        fits += f" AND {found} = 'BIGINT'" if isinstance(kind, IntegralType) else ""
    name = literal(_type_name(kind).partition("<")[0])
    complaint = _complaint(value, literal(path), name)
    return f"CASE WHEN {found} != 'VOID' AND NOT ({fits}) THEN {complaint} END"


def _unlisted_in(fields: str, kind: StructType, path: str) -> str:
    return _first_other(f"map_keys({fields})", kind, path) if path else "string(NULL)"


def _first_other(names: str, usage: StructType, path: str) -> str:
    if OTHERS not in usage.names:
        return "string(NULL)"
    listed = ", ".join(map(literal, usage.names))
    return f"concat({literal(path)}, get(array_except({names}, array({listed})), 0))"


def _search(
    value: str,
    kind: DataType,
    path: str,
    in_struct: Callable[[str, StructType, str], str],
    in_other: Callable[[str, DataType, str], str] = lambda *_: "string(NULL)",
    depth: int = 0,
) -> str:
    """Ask `in_struct` about each object, and `in_other` about each container and each item."""

    def within(inner: str, inner_kind: DataType, inner_path: str) -> str:
        return _search(inner, inner_kind, inner_path, in_struct, in_other, depth + 1)

    name, found = f"level{depth}", [in_other(value, kind, path)] if depth else []
    if isinstance(kind, StructType):
        prefix = f"{path}." if depth else ""
        nested = (field for field in kind if _is_nested(field.dataType))
        inner = (within(f"{name}[{literal(f.name)}]", f.dataType, prefix + f.name) for f in nested)
        # As a function's argument, the object is taken apart once, and not again for each field.
        search = ", ".join([in_struct(name, kind, prefix), *inner])
        found.append(f"transform(array({fields_of(value)}), {name} -> coalesce({search}))[0]")
    elif isinstance(kind, ArrayType | MapType):
        items = f"try_cast({value} AS ARRAY<VARIANT>)"
        items = f"map_values({fields_of(value)})" if isinstance(kind, MapType) else items
        search = within(name, _item_type(kind), path)
        found.append(f"array_min(transform({items}, {name} -> {search}))")
    return f"coalesce({', '.join(found)})"


def _complaint(value: str, path: str, kind: str) -> str:
    # A variant keeps 1.0 as a decimal without places, and a whole number that short as a BIGINT.
    had_point = matches(f"schema_of_variant({value})", r"\ADECIMAL\((?:\d|1[0-8]),0")
    shown = f"left(to_json({value}), {_MAX_VALUE_LENGTH}), if({had_point}, '.0', '')"
    return f"concat('the value of ', {path}, ', ', {shown}, ', does not fit ', {kind})"


def _exponent(number: str) -> str:
    found = "regexp_extract({}, {})".format(number, literal(r"[eE]([+-]?\d{1,4})\z"))
    return f"coalesce(try_cast({found} AS INT), 0)"


def _type_name(kind: DataType) -> str:
    return kind.simpleString().upper()


def _is_nested(kind: DataType) -> bool:
    return isinstance(kind, StructType | ArrayType | MapType)


def _item_type(kind: ArrayType | MapType) -> DataType:
    return kind.valueType if isinstance(kind, MapType) else kind.elementType
