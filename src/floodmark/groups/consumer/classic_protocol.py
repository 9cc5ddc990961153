"""The subscriptions and assignments that classic consumers pass through their coordinator."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from floodmark.protocol.codec import MALFORMED, decoder, encoder
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.schema import LATEST, Api, Message, Wire

NEWEST_VERSION = 3
"""Later ones only add fields at the end."""


class TopicPartitions(Message, kw_only=True):
    topic: Annotated[str, Wire("string")] = ""
    partitions: Annotated[Sequence[int], Wire("[]int32")] = ()


class Subscription(Message, kw_only=True):
    topics: Annotated[Sequence[str], Wire("[]string")] = ()
    user_data: Annotated[bytes | None, Wire("bytes", null_since=0)] = None
    owned: Annotated[Sequence[TopicPartitions], Wire("[]struct", since=1)] = ()
    generation: Annotated[int, Wire("int32", since=2)] = -1
    rack_id: Annotated[str | None, Wire("string", since=3, null_since=3)] = None


class Assignment(Message, kw_only=True):
    assigned: Annotated[Sequence[TopicPartitions], Wire("[]struct")] = ()
    user_data: Annotated[bytes | None, Wire("bytes", null_since=0)] = None


_PROTOCOL = Api("ConsumerProtocol", -1, 0, NEWEST_VERSION, LATEST, Subscription, Assignment)


def read_subscription(metadata: bytes) -> Subscription:
    found: Subscription = _read(metadata, is_subscription=True)
    return found


def read_assignment(assignment: bytes) -> Assignment:
    """A member that has had none yet has no bytes."""
    return _read(assignment, is_subscription=False) if assignment else Assignment()


def write_assignment(partitions: Mapping[str, Sequence[int]]) -> bytes:
    """In version 0, which every client reads, and which has all that later ones have."""
    assigned = [TopicPartitions(topic=name, partitions=each) for name, each in partitions.items()]
    out = bytearray(2)
    encoder(_PROTOCOL, 0, False)(Assignment(assigned=assigned), out)
    return bytes(out)


def _read(data: bytes, *, is_subscription: bool) -> Any:
    version = min(int.from_bytes(data[:2]), NEWEST_VERSION)
    try:
        return decoder(_PROTOCOL, version, is_subscription)(memoryview(data), 2)
    except MALFORMED:
        message = "A member's metadata is not a consumer's."
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message) from None
