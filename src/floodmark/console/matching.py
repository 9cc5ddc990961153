"""Which records a search finds. They have been decoded, if they have a schema."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from floodmark.client.fetching import ConsumerRecord
from floodmark.errors import UsageError
from floodmark.schemas.json_text import load_value
from floodmark.schemas.schema import BadValue, Json

# Many writers of JSON escape quotes, line breaks and all that is not ASCII.
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


class Matcher:
    """A record must meet every condition that is not empty."""

    def __init__(self, key: str, text: str, field: str) -> None:
        # A key that was decoded from a schema's string has quotes around it.
        self._keys = {key.encode(), json.dumps(key, ensure_ascii=False).encode()} if key else set()
        self._text = text.casefold()
        path, equals, wanted = field.partition("=")
        if field and not (equals and path.strip()):
            raise UsageError("a field is given as NAME=VALUE, such as customer.id=42")
        self._path = path.strip().split(".") if field else []
        self._values: list[Json] = [wanted.strip()]
        with suppress(BadValue):
            self._values.append(load_value(wanted))

    def __bool__(self) -> bool:
        return bool(self._keys or self._text or self._path)

    def matches(self, record: ConsumerRecord) -> bool:
        return (
            (not self._keys or record.key in self._keys)
            and (not self._text or self._has_text(record))
            and (not self._path or self._has_field(record))
        )

    def _has_text(self, record: ConsumerRecord) -> bool:
        parts = (record.key, record.value, *(each for pair in record.headers for each in pair))
        whole = b"\0".join(filter(None, parts)).decode(errors="replace")
        unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), whole)
        return self._text in whole.casefold() or self._text in unescaped.casefold()

    def _has_field(self, record: ConsumerRecord) -> bool:
        try:
            found = list(_at(load_value(record.value or b""), self._path))
        except (BadValue, RecursionError):
            return False
        # Python takes true for 1.
        return any(
            each == wanted and isinstance(each, bool) == isinstance(wanted, bool)
            for each in found
            for wanted in self._values
        )


def _at(value: Json, path: Sequence[str]) -> Iterator[Json]:
    """A list stands for each of its items, and a name may itself have dots."""
    if isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict):
        for length in range(1, len(path) + 1):
            if (name := ".".join(path[:length])) in value:
                yield from _at(value[name], path[length:])
