"""A reply can be a thousand times its request, so one that repeats itself must not be echoed."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

MOST_TAKEN_AS_GIVEN = 100
"""Kafka answers each mention, and in a short request so do we."""


def few_repeats(items: Sequence[Item], key: Callable[[Item], Hashable] = str) -> Sequence[Item]:
    if len(items) <= MOST_TAKEN_AS_GIVEN:
        return items
    return list({key(each): each for each in items}.values())
