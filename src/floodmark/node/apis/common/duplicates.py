"""Drops what a request asks for more than once.

A reply can be a thousand times its request, so repeats must not be answered.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

MAX_WITH_DUPLICATES = 100
"""Kafka answers each mention, and in a short request so do we."""


def limit_duplicates(
    items: Sequence[Item], key: Callable[[Item], Hashable] = str
) -> Sequence[Item]:
    if len(items) <= MAX_WITH_DUPLICATES:
        return items
    return list({key(each): each for each in items}.values())
