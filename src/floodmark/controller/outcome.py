"""What a decision returns.

Its records are appended as one batch, so every node sees all of a decision or none of it (Q8).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import MetadataRecord

Reply = TypeVar("Reply")


@dataclass(frozen=True, slots=True)
class Outcome(Generic[Reply]):
    """The records are appended as one batch, and the reply waits until they commit."""

    reply: Reply
    records: Sequence[MetadataRecord] = ()


class Draft:
    """For a decision of several steps, each of which must see the ones before it."""

    def __init__(self, image: Image) -> None:
        self.image = image.copy()
        self.records: list[MetadataRecord] = []

    def add(self, *records: MetadataRecord) -> None:
        for record in records:
            self.image.replay(record, Changes())
        self.records += records
