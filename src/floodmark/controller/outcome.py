"""What a decision returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from floodmark.metadata.records import MetadataRecord

Reply = TypeVar("Reply")


@dataclass(frozen=True, slots=True)
class Outcome(Generic[Reply]):
    """The records are appended as one batch, and the reply waits until they commit."""

    reply: Reply
    records: Sequence[MetadataRecord] = ()
