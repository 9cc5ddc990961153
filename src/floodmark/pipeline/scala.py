"""Scala's collections, which Py4J leaves as they are."""

from typing import Any


def items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]
