"""The committed offsets of a shard's groups. Their records are in Kafka's format, for its tools."""

from typing import Annotated, NamedTuple

from floodmark.protocol.codec import decoder, encoder
from floodmark.protocol.markers import Marker
from floodmark.protocol.schema import LATEST, ZERO_ID, Api, Message, Wire

KEY_VERSION = (1).to_bytes(2)
NEVER = -1
VERSION_WITH_EXPIRY, NEWEST_VERSION = 1, 4


class _Key(Message, kw_only=True):
    group: Annotated[str, Wire("string")] = ""
    topic: Annotated[str, Wire("string")] = ""
    partition: Annotated[int, Wire("int32")] = 0


class Committed(Message, kw_only=True):
    offset: Annotated[int, Wire("int64")] = -1
    leader_epoch: Annotated[int, Wire("int32", since=3)] = -1
    metadata: Annotated[str, Wire("string")] = ""
    committed_at: Annotated[int, Wire("int64")] = 0
    expires_at: Annotated[int, Wire("int64", since=1, until=1)] = NEVER
    topic_id: Annotated[bytes, Wire("uuid", since=4, tag=0)] = ZERO_ID


_KEY = Api("OffsetKey", -1, 0, 0, LATEST, _Key, _Key)
_VALUE = Api("OffsetValue", -1, 0, NEWEST_VERSION, NEWEST_VERSION, Committed, Committed)


class TopicPartition(NamedTuple):
    topic: str
    partition: int


def encode_key(group: str, topic_partition: TopicPartition) -> bytes:
    out = bytearray(KEY_VERSION)
    encoder(_KEY, 0, True)(
        _Key(group=group, topic=topic_partition.topic, partition=topic_partition.partition), out
    )
    return bytes(out)


def encode_value(committed: Committed) -> bytes:
    version = NEWEST_VERSION if committed.expires_at == NEVER else VERSION_WITH_EXPIRY
    out = bytearray(version.to_bytes(2))
    encoder(_VALUE, version, True)(committed, out)
    return bytes(out)


def decode(key: bytes, value: bytes | None) -> tuple[str, TopicPartition, Committed | None]:
    found: _Key = decoder(_KEY, 0, True)(memoryview(key), 2)
    committed = (
        decoder(_VALUE, int.from_bytes(value[:2]), True)(memoryview(value), 2) if value else None
    )
    return found.group, TopicPartition(found.topic, found.partition), committed


class OffsetTable:
    """Each offset is kept with the position of its record. The later record wins, even over a
    transaction that commits after it, since compaction will decide the same."""

    def __init__(self) -> None:
        self.groups: dict[str, dict[TopicPartition, tuple[int, Committed]]] = {}
        self._pending: dict[int, dict[tuple[str, TopicPartition], tuple[int, Committed]]] = {}
        """By producer."""

    def note(
        self,
        group: str,
        topic_partition: TopicPartition,
        committed: Committed | None,
        position: int,
        producer_id: int = -1,
    ) -> None:
        if committed is None:
            self._remove(group, topic_partition)
        elif producer_id >= 0:
            self._pending.setdefault(producer_id, {})[group, topic_partition] = position, committed
        elif (
            position > (offsets := self.groups.setdefault(group, {})).get(topic_partition, (-1,))[0]
        ):
            offsets[topic_partition] = position, committed

    def end_transaction(self, marker: Marker) -> None:
        for (group, topic_partition), (position, committed) in self._pending.pop(
            marker.producer_id, {}
        ).items():
            if marker.committed:
                self.note(group, topic_partition, committed, position)

    def group_ids(self) -> list[str]:
        return [*self.groups, *(group for each in self._pending.values() for group, _ in each)]

    def pending(self, group: str) -> list[TopicPartition]:
        return [
            topic_partition
            for each in self._pending.values()
            for name, topic_partition in each
            if name == group
        ]

    def _remove(self, group: str, topic_partition: TopicPartition) -> None:
        for each in self._pending.values():
            each.pop((group, topic_partition), None)
        if (offsets := self.groups.get(group, {})).pop(topic_partition, None) and not offsets:
            del self.groups[group]
