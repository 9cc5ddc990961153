"""JSON with exact numbers, for schemas and for values."""

import json
from decimal import Decimal
from typing import NoReturn

import msgspec

from floodmark.schemas.schema import MAX_DEPTH, BadValue, InvalidSchema, Json

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def dump(value: Json, *, sort_keys: bool = False) -> str:
    if sort_keys:
        return msgspec.json.Encoder(decimal_format="number", order="sorted").encode(value).decode()
    return _ENCODER.encode(value).decode()


def load_value(text: str | bytes) -> Json:
    try:
        return _DECODER.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError, ArithmeticError) as error:
        raise BadValue(f"not JSON: {error}") from None


def load_schema(text: str, number: type = float) -> Json:
    try:
        document = json.loads(text, parse_float=number, parse_constant=_refuse)
        dump(document)
    except (ValueError, ArithmeticError) as error:
        raise InvalidSchema(f"the schema is not JSON: {error}") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [
            one
            for each in containers
            for one in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return document
    raise RecursionError


def exact_float(number: float) -> float | str:
    """JSON has no number for these, so they are spelled as Spark reads them."""
    return number if number - number == 0 else json.dumps(number)


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is no JSON number")
