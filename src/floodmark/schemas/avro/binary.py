"""Reads an Avro value's bytes as the plain values that they store.

fastavro's own reader does not say which branch of a union it took, and it takes a negative index or
a count without end. So only its primitives are used here.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from fastavro.io.binary_decoder import BinaryDecoder

from floodmark.schemas.avro.types import INTEGER_RANGES, Type
from floodmark.schemas.schema import Json

VALUES_PER_BYTE, FEWEST_VALUES = 100, 100_000
"""A null takes no bytes, so a few bytes could stand for billions of values."""


def read_value(avro: Type, payload: bytes) -> Json:
    """A union's value is a pair of its branch's label and what that holds."""
    reader = _Reader(stream := BytesIO(payload), FEWEST_VALUES + VALUES_PER_BYTE * len(payload))
    value = reader.read(avro)
    if stream.read(1):
        raise ValueError("bytes follow its end")
    return value


class _Reader:
    def __init__(self, stream: BytesIO, most_values: int) -> None:
        self._decoder: Any = BinaryDecoder(stream)  # type: ignore[no-untyped-call]
        self._values_left = most_values

    def read(self, avro: Type) -> Json:
        self._values_left -= 1
        if self._values_left < 0:
            raise ValueError("it claims more values than its size allows")
        decoder = self._decoder
        match avro.kind:
            case "union":
                branch = avro.members[self._number(range(len(avro.members)))]
                return branch.label, self.read(branch)
            case "string":
                return decoder.read_utf8()
            case "int" | "long":
                return self._number(INTEGER_RANGES[avro.kind])
            case "record":
                return {each.name: self.read(each.type) for each in avro.fields}
            case "bytes":
                return decoder.read_bytes()
            case "double":
                return decoder.read_double()
            case "float":
                return decoder.read_float()
            case "boolean":
                return decoder.read_boolean()
            case "enum":
                return avro.symbols[self._number(range(len(avro.symbols)))]
            case "fixed":
                return decoder.read_fixed(avro.size)
            case "array":
                return [self.read(avro.members[0]) for _ in self._items()]
            case "map":
                return {decoder.read_utf8(): self.read(avro.members[0]) for _ in self._items()}
        return None

    def _number(self, allowed: range) -> int:
        if (number := int(self._decoder.read_long())) not in allowed:
            raise ValueError("a number is out of range")
        return number

    def _items(self) -> Iterator[int]:
        while count := self._decoder.read_long():
            if count < 0:
                # The block's size in bytes follows.
                self._decoder.read_long()
            yield from range(abs(count))
