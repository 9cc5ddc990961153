"""Whether one JSON Schema accepts all that another does. The verdicts are Confluent's.

So a property cannot be added to an open object: old values may have had one of that name, with
any type.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import zip_longest
from typing import TypeAlias

import re2

from floodmark.schemas.json_schema.document import Node
from floodmark.schemas.json_schema.shapes import ANYTHING, COMBINATIONS, NOTHING, Shape, Shapes
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import Incompatibility, InvalidSchema, Json

NUMBERS = ("integer", "number")
_NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems", "minContains", "maxContains"),
    "object": ("minProperties", "maxProperties"),
    **dict.fromkeys(NUMBERS, _NUMBER_BOUNDS),
}
MAX_COMPARISONS = 200_000
ABSENT = object()
Found: TypeAlias = Iterator[Incompatibility]


def incompatibilities(reader: Node, writer: Node) -> list[Incompatibility]:
    comparison = _Comparison()
    return comparison.of(comparison.shapes.of(reader), comparison.shapes.of(writer), "")


def _change(kind: str, path: str) -> Incompatibility:
    return Incompatibility(
        kind, path and f"field {path.lstrip('.')}", kind.lower().replace("_", " ")
    )


def _constant(keyword: str) -> str:
    return re.sub("(?=[A-Z])", "_", keyword).upper()


class _Comparison:
    def __init__(self) -> None:
        self.shapes = Shapes()
        self._found: dict[tuple[Shape, Shape], list[Incompatibility]] = {}

    def of(self, new: Shape, old: Shape, path: str) -> list[Incompatibility]:
        if (new, old) not in self._found:
            if len(self._found) >= MAX_COMPARISONS:
                raise InvalidSchema(f"it takes over {MAX_COMPARISONS:,} steps to compare")
            # A schema that holds itself is compatible unless something else in it is not.
            self._found[new, old] = []
            self._found[new, old] = list(dict.fromkeys(self._compare(new, old, path)))
        return self._found[new, old]

    def _within(
        self, new: Shape, new_part: Json, old: Shape, old_part: Json, path: str
    ) -> list[Incompatibility]:
        return self.of(self.shapes.inside(new, new_part), self.shapes.inside(old, old_part), path)

    def _compare(self, new: Shape, old: Shape, path: str) -> Found:
        if old.kind == NOTHING or new.kind == ANYTHING:
            return
        if new.kind in COMBINATIONS or old.kind in COMBINATIONS:
            yield from self._combined(new, old, path)
        elif new.kind != old.kind and not (new.kind in NUMBERS and old.kind in NUMBERS):
            if not new.get("connect.type") == old.get("connect.type") == "bytes":
                yield _change("TYPE_CHANGED", path)
        elif new.kind == "not":
            if self._within(old, old.get("not"), new, new.get("not"), path):
                yield _change("NOT_TYPE_EXTENDED", path)
        else:
            yield from _keywords(new, old, path)
            yield from self._object(new, old, path) if new.kind == "object" else ()
            yield from self._array(new, old, path) if new.kind == "array" else ()

    def _combined(self, new: Shape, old: Shape, path: str) -> Found:
        if new.kind not in COMBINATIONS:
            suffices = old.kind == "allOf" or len(old.parts) == 1
            if not suffices or all(self.of(new, each, path) for each in old.parts):
                yield _change("TYPE_CHANGED", path)
            return
        if old.kind not in COMBINATIONS:
            suffices = new.kind != "allOf" or len(new.parts) == 1
            if not suffices or all(self.of(each, old, path) for each in new.parts):
                yield _change("TYPE_CHANGED", path)
            return
        before, after = len(old.parts), len(new.parts)
        is_wider = new.kind == "anyOf" or (before == 1 and (after == 1 or new.kind == "oneOf"))
        if new.kind != old.kind and not is_wider and not (after == 1 and old.kind == "allOf"):
            yield _change("COMBINED_TYPE_CHANGED", path)
            return
        if after > before and new.kind == "allOf":
            yield _change("PRODUCT_TYPE_EXTENDED", path)
        elif after < before and old.kind != "allOf":
            yield _change("SUM_TYPE_NARROWED", path)
        # A long list of constants is common, and each needs comparing with its equal alone.
        constants = {_constant_text(each): each for each in new.parts}
        readers = {
            one: [constants[text]]
            if (text := _constant_text(one)) and text in constants
            else [each for each in new.parts if not self.of(each, one, path)]
            for one in old.parts
        }
        if _most_pairs(readers) < min(len(readers), len(set(new.parts))):
            yield _change("COMBINED_TYPE_SUBSCHEMAS_CHANGED", path)
            for one in (each for each in readers if not readers[each] and each.kind == "object"):
                for each in (each for each in new.parts if each.kind == one.kind):
                    yield from self.of(each, one, path)

    def _object(self, new: Shape, old: Shape, path: str) -> Found:
        later, earlier = new.get("properties", {}), old.get("properties", {})
        for name in {**earlier, **later}:
            within = f"{path}.{name}"
            is_required = name in new.get("required", ()) and name in later
            needs_a_value = (
                is_required
                and self.shapes.inside(new, later[name]).get("default", ABSENT) is ABSENT
            )
            if name not in later:
                yield from self._removed(
                    "PROPERTY", new, _for_others(new, name), old, earlier[name], within
                )
            elif name not in earlier:
                added = list(
                    self._added("PROPERTY", new, later[name], old, _for_others(old, name), within)
                )
                yield from added
                if needs_a_value and not added and _for_others(old, name) is not True:
                    yield _change("REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", within)
            else:
                if needs_a_value and name not in old.get("required", ()):
                    yield _change("REQUIRED_ATTRIBUTE_ADDED", within)
                yield from self._within(new, later[name], old, earlier[name], within)
        for keyword in ("additionalProperties", "unevaluatedProperties"):
            yield from self._rest(
                keyword, new, new.get(keyword, True), old, old.get(keyword, True), path
            )
        before = _dependencies(old)
        for name, needed in _dependencies(new).items():
            kind = "DEPENDENCY_ARRAY" if isinstance(needed, list) else "DEPENDENCY_SCHEMA"
            if isinstance(before.get(name), list) != isinstance(needed, list) or name not in before:
                yield _change(f"{kind}_ADDED", f"{path}.{name}")
            elif not isinstance(needed, list):
                yield from self._within(new, needed, old, before[name], f"{path}.{name}")
            elif not set(needed) <= set(before[name]):
                yield _change(f"{kind}_EXTENDED", f"{path}.{name}")

    def _array(self, new: Shape, old: Shape, path: str) -> Found:
        (later, later_rest), (earlier, earlier_rest) = _items(new), _items(old)
        for number, (after, before) in enumerate(zip_longest(later, earlier)):
            within = f"{path}[{number}]"
            if after is None:
                yield from self._removed("ITEM", new, later_rest, old, before, within)
            elif before is None:
                yield from self._added("ITEM", new, after, old, earlier_rest, within)
            else:
                yield from self._within(new, after, old, before, within)
        yield from self._rest("additionalItems", new, later_rest, old, earlier_rest, f"{path}[]")

    def _removed(
        self, what: str, new: Shape, rest: Json, old: Shape, schema: Json, path: str
    ) -> Found:
        if self._within(new, rest, old, schema, path):
            how = "FROM_CLOSED" if rest is False else "NOT_COVERED_BY_PARTIALLY_OPEN"
            yield _change(f"{what}_REMOVED_{how}_CONTENT_MODEL", path)

    def _added(
        self, what: str, new: Shape, schema: Json, old: Shape, rest: Json, path: str
    ) -> Found:
        if self._within(new, schema, old, rest, path):
            how = "TO_OPEN" if rest is True else "NOT_COVERED_BY_PARTIALLY_OPEN"
            yield _change(f"{what}_ADDED_{how}_CONTENT_MODEL", path)

    def _rest(
        self, keyword: str, new: Shape, later: Json, old: Shape, earlier: Json, path: str
    ) -> Found:
        if found := self._within(new, later, old, earlier, path):
            if later is False or earlier is True:
                yield _change(
                    f"{_constant(keyword)}_{'REMOVED' if later is False else 'NARROWED'}", path
                )
            else:
                yield from found


def _keywords(new: Shape, old: Shape, path: str) -> Found:
    for keyword in BOUNDS.get(new.kind, ()):
        after, before, is_least = new.get(keyword), old.get(keyword), "min" in keyword.lower()
        if after is not None and before is None:
            yield _change(f"{_constant(keyword)}_ADDED", path)
        elif after is not None and (after > before if is_least else after < before):
            yield _change(f"{_constant(keyword)}_{'INCREASED' if is_least else 'DECREASED'}", path)
    if new.kind == "string" and new.get("pattern") not in (None, old.get("pattern")):
        yield _change("PATTERN_CHANGED" if old.get("pattern") else "PATTERN_ADDED", path)
    if new.kind in NUMBERS and (step := new.get("multipleOf")):
        if not (before := old.get("multipleOf")):
            yield _change("MULTIPLE_OF_ADDED", path)
        elif (Decimal(str(before)) / Decimal(str(step))).as_integer_ratio()[1] != 1:
            yield _change("MULTIPLE_OF_CHANGED", path)
    if (new.kind, old.kind) == NUMBERS:
        yield _change("TYPE_NARROWED", path)
    if new.kind == "array" and new.get("uniqueItems") and not old.get("uniqueItems"):
        yield _change("UNIQUE_ITEMS_ADDED", path)
    if new.kind == "const" and new.get("const") != old.get("const"):
        yield _change("ENUM_ARRAY_CHANGED", path)
    if new.kind == "enum":
        after, before = (
            {dump(one, sort_keys=True) for one in each.get("enum")} for each in (new, old)
        )
        if not before <= after:
            yield _change("ENUM_ARRAY_NARROWED" if after < before else "ENUM_ARRAY_CHANGED", path)


def _constant_text(shape: Shape) -> str | None:
    return dump(shape.get("const"), sort_keys=True) if shape.kind == "const" else None


def _for_others(shape: Shape, name: str) -> Json:
    """Return the schema of a property that is not listed."""
    patterns = shape.get("patternProperties", {})
    for pattern, schema in patterns.items():
        try:
            if re2.search(pattern, name):
                return schema
        except re2.error:
            # It needs backtracking, which could take for ever, so it may match.
            return schema
    # With patterns alone, Confluent takes an object for closed.
    return shape.get("additionalProperties", shape.get("unevaluatedProperties", not patterns))


def _dependencies(shape: Shape) -> dict[str, Json]:
    keywords = ("dependencies", "dependentRequired", "dependentSchemas")
    return {name: value for keyword in keywords for name, value in shape.get(keyword, {}).items()}


def _items(shape: Shape) -> tuple[list[Json], Json]:
    """Return the schemas of the first items, and that of all others."""
    items, otherwise = shape.get("items"), shape.get("unevaluatedItems", True)
    if isinstance(items, list) or (items is None and shape.get("prefixItems") is None):
        return items or [], shape.get("additionalItems", otherwise)
    return shape.get("prefixItems", []), otherwise if items is None else items


def _most_pairs(choices: dict[Shape, list[Shape]]) -> int:
    """Return the size of a maximum matching."""
    paired: dict[Shape, Shape] = {}

    def pair(one: Shape, tried: set[Shape]) -> bool:
        for other in choices[one]:
            if other not in tried:
                tried.add(other)
                if other not in paired or pair(paired[other], tried):
                    paired[other] = one
                    return True
        return False

    return sum(pair(each, set()) for each in choices)
