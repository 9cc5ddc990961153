"""Declares settings as dataclass fields, and parses their text.

A field is named like its setting, with underscores for the dots.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import Field, field, fields
from functools import cache
from typing import Any, TypeVar

from floodmark.errors import UsageError

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1

Value = TypeVar("Value")
Parser = Callable[[str], Any]


def setting(default: Value, parse: Parser, **details: object) -> Value:
    return field(default=default, metadata={"parse": parse, **details})


@cache
def declared(holder: Any) -> dict[str, Field[Any]]:
    """Return a class's settings by name."""
    return {each.name.replace("_", "."): each for each in fields(holder) if each.metadata}


def parse_value(name: str, parse: Parser, text: str) -> Any:
    try:
        return parse(text.strip())
    except ValueError as error:
        raise UsageError(f"{name} cannot be {text!r}: {error}") from None


def parse_declared(holder: Any, values: Mapping[str, str]) -> dict[str, Any]:
    """Return constructor arguments for those of `values` that the class declares."""
    return {
        each.name: parse_value(name, each.metadata["parse"], values[name])
        for name, each in declared(holder).items()
        if name in values
    }


def integer(minimum: int, maximum: int = INT_MAX) -> Parser:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,20}", text) or not minimum <= int(text) <= maximum:
            raise ValueError(f"it must be a whole number from {minimum} to {maximum}")
        return int(text)

    return parse


def long(minimum: int) -> Parser:
    return integer(minimum, LONG_MAX)


def fraction(text: str) -> float:
    if not re.fullmatch(r"[0-9.eE+-]+", text) or not 0 <= float(text) <= 1:
        raise ValueError("it must be a number from 0 to 1")
    return float(text)


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return text.lower() == "true"


def one_of(*choices: str) -> Parser:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"it must be {' or '.join(choices)}")
        return text

    return parse


def list_of(parse_item: Parser) -> Parser:
    return lambda text: tuple(dict.fromkeys(map(parse_item, text_list(text))))


def optional_text(text: str) -> str | None:
    return text or None


def text_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def render(value: object) -> str | None:
    """Write a parsed value as Kafka would."""
    if value is None:
        return None
    if type(value) is tuple:
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
