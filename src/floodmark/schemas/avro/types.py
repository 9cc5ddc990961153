"""An Avro schema as a graph of types, read from its JSON and written back as Java writes it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from floodmark.schemas.scalars import NOT_FINITE
from floodmark.schemas.schema import InvalidSchema, Json

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
NAMED = ("record", "enum", "fixed")
INTEGER_RANGES = {"int": range(-(2**31), 2**31), "long": range(-(2**63), 2**63)}
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    **dict.fromkeys(("bytes", "string", "fixed"), (str,)),
    "array": (list,),
    **dict.fromkeys(("map", "record"), (dict,)),
}
_NAME = re.compile(r"[^\W\d]\w*")
_STRUCTURAL = ("type", "name", "namespace", "fields", "symbols", "size", "items", "values")


@dataclass(eq=False, slots=True)
class Field:
    name: str
    type: "Type"
    properties: dict[str, Json]
    """All else, such as `default`, `doc` and `aliases`."""

    @property
    def names(self) -> list[str]:
        return [self.name, *self.properties.get("aliases", ())]


@dataclass(eq=False, slots=True)
class Type:
    kind: str
    name: str = ""
    """With its namespace."""
    properties: dict[str, Json] = field(default_factory=dict)
    fields: list[Field] = field(default_factory=list)
    members: list["Type"] = field(default_factory=list)
    """A union's branches, or the one type in an array or a map."""
    symbols: list[str] = field(default_factory=list)
    size: int = 0

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2] or self.kind

    @property
    def label(self) -> str:
        """What tells it from the other branches of a union."""
        return self.name or self.kind

    @property
    def alternatives(self) -> list["Type"]:
        return self.members if self.kind == "union" else [self]

    @property
    def namespace(self) -> str:
        return self.name.rpartition(".")[0]

    def is_called(self, other: "Type") -> bool:
        aliases = (_full_name(each, self.namespace) for each in self.properties.get("aliases", ()))
        return self.short_name == other.short_name or other.name in aliases

    def walk(self) -> Iterator["Type"]:
        """Yield this type and each one within it, once."""
        seen, waiting = {self}, [self]
        while waiting:
            yield (each := waiting.pop())
            inner = {*each.members, *(one.type for one in each.fields)} - seen
            seen |= inner
            waiting += inner


def is_value_of(avro: Type, value: Json) -> bool:
    """It looks at the value itself, and not at what that holds."""
    if avro.kind in INTEGER_RANGES:
        return type(value) is int and value in INTEGER_RANGES[avro.kind]
    if avro.kind in ("float", "double"):
        return type(value) in (int, float, Decimal) or value in NOT_FINITE
    return value in avro.symbols if avro.kind == "enum" else type(value) in _JSON_TYPES[avro.kind]


def read_type(document: Json, known: dict[str, Type], namespace: str = "") -> Type:
    """`known` has the named types so far, and gains those that are defined here."""
    if isinstance(document, list):
        members = [read_type(each, known, namespace) for each in document]
        names = [each.label for each in members]
        _require("union" not in names, "a union cannot hold a union")
        _require(len(set(names)) == len(names), "a union has a type twice")
        return Type("union", members=members)
    kind: Json = document.get("type") if isinstance(document, dict) else document
    _require(isinstance(kind, str), f"no type is given in {str(document)[:80]}")
    if isinstance(document, str) and kind in PRIMITIVES:
        return Type(kind)
    if isinstance(document, str) or kind not in (*PRIMITIVES, *NAMED, "error", "array", "map"):
        found = known.get(_full_name(kind, namespace)) or known.get(kind)
        if found is None:
            raise InvalidSchema(f"type {kind} is not defined")
        return found
    properties = {name: value for name, value in document.items() if name not in _STRUCTURAL}
    if kind in PRIMITIVES:
        return Type(kind, properties=properties)
    if kind in ("array", "map"):
        inner = document.get("items" if kind == "array" else "values")
        return Type(kind, properties=properties, members=[read_type(inner, known, namespace)])
    return _read_named(
        document, Type(kind.replace("error", "record"), "", properties), known, namespace
    )


def _read_named(document: Json, new: Type, known: dict[str, Type], namespace: str) -> Type:
    name, own = document.get("name"), document.get("namespace", namespace) or ""
    _require(isinstance(name, str) and isinstance(own, str), f"a {new.kind} needs a name")
    new.name = _full_name(name, own)
    _check_names([new.name.rpartition(".")[2]], "name")
    _check_aliases(document)
    is_taken = new.name in known or new.name in PRIMITIVES
    _require(not is_taken, f"type {new.name} is defined twice")
    known[new.name] = new
    if new.kind == "fixed":
        new.size = document.get("size")
        _require(type(new.size) is int and new.size >= 0, f"{new.name} needs a size")
    elif new.kind == "enum":
        new.symbols = document.get("symbols")
        _require(isinstance(new.symbols, list), f"{new.name} needs symbols")
        _check_names(new.symbols, "symbol")
        default = document.get("default")
        _require(default is None or default in new.symbols, f"{new.name} lacks its default symbol")
    else:
        listed = document.get("fields")
        is_list = isinstance(listed, list) and all(isinstance(each, dict) for each in listed)
        _require(is_list, f"{new.name} needs a list of fields")
        _check_names([each.get("name") for each in listed], "field name")
        for each in listed:
            _check_aliases(each)
            others = {key: each[key] for key in each if key not in ("name", "type")}
            new.fields.append(
                Field(each["name"], read_type(each.get("type"), known, new.namespace), others)
            )
    return new


def write_type(avro: Type, written: set[str], namespace: str = "", *, sort: bool = False) -> Json:
    """Types whose names are in `written` are only named. It gains those that are defined here."""
    if avro.kind == "union":
        return [write_type(each, written, namespace, sort=sort) for each in avro.members]
    if avro.name in written:
        return avro.short_name if avro.namespace == namespace else avro.name
    document: dict[str, Json] = {"type": avro.kind}
    if avro.name:
        written.add(avro.name)
        document["name"] = avro.short_name
        document |= {"namespace": avro.namespace} if avro.namespace != namespace else {}
        document |= {"doc": avro.properties["doc"]} if "doc" in avro.properties else {}
    if avro.kind == "record":
        document["fields"] = [
            {"name": each.name, "type": write_type(each.type, written, avro.namespace, sort=sort)}
            | _in_order(each.properties, ("doc", "default", "order", "aliases"), sort)
            for each in avro.fields
        ]
    elif avro.members:
        inner = write_type(avro.members[0], written, namespace, sort=sort)
        document["items" if avro.kind == "array" else "values"] = inner
    elif avro.name:
        document |= {"symbols": avro.symbols} if avro.kind == "enum" else {"size": avro.size}
    document |= _in_order(avro.properties, ("default",), sort)
    return document if len(document) > 1 else avro.kind


def _in_order(properties: dict[str, Json], first: tuple[str, ...], sort: bool) -> dict[str, Json]:
    names = [*first, *(sorted(properties) if sort else properties)]
    return {name: properties[name] for name in names if name in properties}


def _full_name(name: str, namespace: str) -> str:
    return name.lstrip(".") if "." in name or not namespace else f"{namespace}.{name}"


def _check_names(names: list[Json], what: str) -> None:
    for name in names:
        _require(isinstance(name, str) and _NAME.fullmatch(name), f"{name!r} is no valid {what}")
    _require(len(set(names)) == len(names), f"a {what} is given twice")


def _check_aliases(document: Json) -> None:
    aliases = document.get("aliases", [])
    is_list = isinstance(aliases, list) and all(isinstance(each, str) for each in aliases)
    _require(is_list, "aliases must be a list of names")


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidSchema(reason)
