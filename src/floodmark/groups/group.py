"""What groups of every protocol have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from msgspec import json

from floodmark.config.node import NodeConfig
from floodmark.coordination.shard import Entry
from floodmark.groups.offsets import TopicPartition
from floodmark.metadata.authorizer import Authorizer
from floodmark.metadata.image import Image
from floodmark.protocol.errors import ErrorCode
from floodmark.runtime.world import Clock, Random

CONSUMER_PROTOCOL = "consumer"
EMPTY, STABLE = "Empty", "Stable"


@dataclass(frozen=True, slots=True)
class GroupEnvironment:
    config: NodeConfig
    image: Image
    authorizer: Authorizer
    clock: Clock
    random: Random
    write: Callable[[Sequence[Entry]], object]


class Caller(NamedTuple):
    client_id: str
    client_host: str
    version: int
    principal: str


class Committer(NamedTuple):
    member_id: str
    instance_id: str | None
    generation: int
    version: int
    transactional: bool

    @property
    def is_anonymous(self) -> bool:
        return self.generation < 0 and not self.member_id and self.instance_id is None


def record_key(*parts: str) -> bytes:
    """Its first bytes are no version of Kafka's keys, so Kafka's tools pass the record by."""
    return json.encode(parts)


class Group:
    kind: ClassVar[str]
    protocol_type: str
    has_offsets: ClassVar[bool] = True
    """Such a group can change its protocol while it is empty, and ends with its last offset."""

    def __init__(self, group_id: str, around: GroupEnvironment) -> None:
        self.group_id = group_id
        self.around = around

    @property
    def state(self) -> str:
        raise NotImplementedError

    def subscribed_topics(self) -> set[str] | None:
        """Return None if they cannot be known."""
        raise NotImplementedError

    def idle_since(self) -> int | None:
        """Return the time from which offsets age, if not from their own commits."""
        return None

    def check_commit(
        self, committer: Committer, topic_partitions: Sequence[TopicPartition]
    ) -> None:
        raise NotImplementedError

    def check_reader(self, member_id: str | None, epoch: int) -> None:
        """Refuse an OffsetFetch from a member that is out of date."""

    def next_deadline(self) -> float:
        raise NotImplementedError

    def expire(self) -> None:
        """Act on every deadline that has passed."""
        raise NotImplementedError

    def abandon(self, error: ErrorCode) -> None:
        """Answer those who wait, since another coordinator or another protocol takes over."""

    def tombstones(self) -> list[Entry]:
        return [(record_key(self.kind, self.group_id), None)]
