"""Topic, cluster and incarnation ids: 16 bytes, written as Kafka writes them."""

from base64 import urlsafe_b64encode
from typing import TypeAlias

from floodmark.runtime.world import Random

PartitionKey: TypeAlias = tuple[bytes, int]
"""A topic's id and a partition's index."""


def id_text(identifier: bytes) -> str:
    return urlsafe_b64encode(identifier).decode().rstrip("=")


def new_id(random: Random) -> bytes:
    while True:
        identifier = random.randbytes(16)
        # A leading dash would read as a flag on a command line.
        if not id_text(identifier).startswith("-"):
            return identifier
