"""A share group at its coordinator: its members, and how far it has come in each partition.

A partition's leader loads that progress, and so takes a fence that outdates every earlier one. Only
the fence's holder can store progress, so a deposed leader confirms and delivers nothing more (C7).
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from math import inf

from msgspec import Struct, json
from msgspec.structs import replace

from floodmark.coordination.shard import Entry
from floodmark.groups.group import (
    EMPTY,
    STABLE,
    Caller,
    Committer,
    Group,
    GroupEnvironment,
    record_key,
)
from floodmark.groups.offsets import TopicPartition
from floodmark.groups.share.window import Progress
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from floodmark.protocol.shares import JOINING

SHARE_MEMBER, SHARE_PARTITION = "share-member", "share-partition"
NO_FENCE = -1


class ShareMember(Struct, frozen=True, omit_defaults=True):
    member_id: str
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topics: tuple[str, ...] = ()
    epoch: int = JOINING
    previous_epoch: int = JOINING
    assigned: tuple[PartitionKey, ...] = ()


class StoredPartition(Struct, frozen=True):
    key: PartitionKey
    known_partitions: int
    """How many its topic had when the group began with it."""
    progress: Progress | None = None
    leader_epoch: int = -1
    fence: int = NO_FENCE
    sequence: int = 0


class _Stored(Struct):
    epoch: int
    basis: bytes


class ShareGroup(Group):
    kind = protocol_type = "share"
    has_offsets = False

    def __init__(self, group_id: str, around: GroupEnvironment) -> None:
        super().__init__(group_id, around)
        self.epoch, self._basis, self._checked_offset = 1, b"", -1
        self.members: dict[str, ShareMember] = {}
        self.partitions: dict[PartitionKey, StoredPartition] = {}
        self._targets: dict[str, tuple[PartitionKey, ...]] = {}
        self._session_ends: dict[str, float] = {}

    @property
    def state(self) -> str:
        return STABLE if self.members else EMPTY

    def restore(self, value: bytes, members: Iterable[bytes], partitions: Iterable[bytes]) -> None:
        stored = json.decode(value, type=_Stored)
        self.epoch, self._basis = stored.epoch, stored.basis
        for member in (json.decode(each, type=ShareMember) for each in members):
            self.members[member.member_id] = member
            self._session_ends[member.member_id] = self._session_end()
        found = (json.decode(each, type=StoredPartition) for each in partitions)
        self.partitions = {each.key: each for each in found}

    def heartbeat(
        self, request: ShareGroupHeartbeatRequest, caller: Caller
    ) -> tuple[ShareMember, bool]:
        """Return the member as it is now, and whether it must be told its partitions."""
        before, names = self._admit(request), request.subscribed_topic_names
        member = self.members[before.member_id] = replace(
            before,
            rack_id=request.rack_id or before.rack_id,
            client_id=caller.client_id,
            client_host=caller.client_host,
            topics=before.topics if names is None else tuple(sorted(set(names))),
        )
        entries = self._retarget(
            force=member.topics != before.topics or request.member_epoch == JOINING
        )
        if member.epoch != self.epoch:
            assigned = self._targets[member.member_id]
            member = replace(
                member, epoch=self.epoch, previous_epoch=member.epoch, assigned=assigned
            )
        self.members[member.member_id] = member
        self._session_ends[member.member_id] = self._session_end()
        if member != before:
            entries.append((self._member_key(member.member_id), json.encode(member)))
        if entries:
            self.around.write(entries)
        return (
            member,
            member.assigned != before.assigned
            or request.member_epoch != before.epoch
            or names is not None,
        )

    def remove(self, member_ids: Sequence[str]) -> None:
        for each in member_ids:
            self._find(each)
            del self.members[each], self._session_ends[each]
        self.around.write(
            [*((self._member_key(each), None) for each in member_ids), *self._retarget(force=True)]
        )

    def load(self, key: PartitionKey, leader_epoch: int, fence: int) -> StoredPartition:
        stored = self.partitions.get(key) or self._new_partition(key)
        if leader_epoch < stored.leader_epoch:
            raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)
        self._store([replace(stored, leader_epoch=leader_epoch, fence=fence, sequence=0)])
        return self.partitions[key]

    def save(self, key: PartitionKey, fence: int, sequence: int, progress: Progress) -> None:
        stored = self.partitions.get(key)
        if stored is None or stored.fence != fence or sequence < stored.sequence:
            raise ApiError(ErrorCode.FENCED_STATE_EPOCH)
        self._store([replace(stored, sequence=sequence, progress=progress)])

    def move(self, starts: Mapping[PartitionKey, int]) -> None:
        self.around.write([self._own_entry()])
        old = {key: self.partitions.get(key) or self._new_partition(key) for key in starts}
        self._store(
            [
                replace(
                    old[key],
                    progress=Progress(starts[key]) if starts[key] >= 0 else None,
                    fence=NO_FENCE,
                )
                for key in starts
            ]
        )

    def forget(self, topic_ids: Iterable[bytes]) -> None:
        topic_ids = set(topic_ids)
        keys = [each for each in self.partitions if each[0] in topic_ids]
        self.around.write([(self._partition_key(each), None) for each in keys])
        for each in keys:
            del self.partitions[each]

    def named_partitions(self) -> dict[TopicPartition, StoredPartition]:
        topics = self.around.image.topics
        return {
            TopicPartition(topics[topic_id].name, index): each
            for (topic_id, index), each in self.partitions.items()
            if topic_id in topics
        }

    def check_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.group_id} has members.")

    def subscribed_topics(self) -> set[str]:
        return {name for member in self.members.values() for name in member.topics}

    def check_commit(
        self, committer: Committer, topic_partitions: Sequence[TopicPartition]
    ) -> None:
        self.check_reader(None, -1)

    def check_reader(self, member_id: str | None, epoch: int) -> None:
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {self.group_id} is a share group.")

    def next_deadline(self) -> float:
        return min(self._session_ends.values(), default=inf)

    def expire(self) -> None:
        now = self.around.clock.now()
        if late := [key for key, end in self._session_ends.items() if end <= now]:
            self.remove(late)

    def tombstones(self) -> list[Entry]:
        return [
            *((self._partition_key(each), None) for each in self.partitions),
            *super().tombstones(),
        ]

    def _find(self, member_id: str) -> ShareMember:
        if member_id not in self.members:
            raise ApiError(
                ErrorCode.UNKNOWN_MEMBER_ID, f"{member_id} is not a member of {self.group_id}."
            )
        return self.members[member_id]

    def _admit(self, request: ShareGroupHeartbeatRequest) -> ShareMember:
        if request.member_epoch == JOINING:
            most = self.around.config.group_share_max_size
            if request.member_id not in self.members and len(self.members) >= most:
                raise ApiError(
                    ErrorCode.GROUP_MAX_SIZE_REACHED, f"The group has its {most} members."
                )
            return self.members.get(request.member_id) or ShareMember(request.member_id)
        member = self._find(request.member_id)
        # Its last answer may have been lost.
        if request.member_epoch not in (member.epoch, member.previous_epoch):
            message = f"The member's epoch is {member.epoch}: it must join again."
            raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)
        return member

    def _retarget(self, *, force: bool) -> list[Entry]:
        image = self.around.image
        if not force and self._checked_offset == image.end_offset:
            return []
        self._checked_offset = image.end_offset
        topics = (image.topics_by_name.get(name) for name in sorted(self.subscribed_topics()))
        subscribers = {
            (topic.topic_id, len(topic.partitions)): sorted(
                key for key, each in self.members.items() if topic.name in each.topics
            )
            for topic in topics
            if topic
        }
        self._targets = _assign(self.members, subscribers)
        basis = blake2b(json.encode(sorted(self._targets.items())), digest_size=16).digest()
        if basis == self._basis:
            return []
        self.epoch, self._basis = self.epoch + 1, basis
        return [self._own_entry()]

    def _new_partition(self, key: PartitionKey) -> StoredPartition:
        """A partition that was added later is read from its start, whatever the reset policy."""
        if self.around.image.partition(key) is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        counts = (
            each.known_partitions for each in self.partitions.values() if each.key[0] == key[0]
        )
        known = next(counts, len(self.around.image.topics[key[0]].partitions))
        return StoredPartition(key, known, Progress(0) if key[1] >= known else None)

    def _store(self, changed: Sequence[StoredPartition]) -> None:
        self.around.write([(self._partition_key(each.key), json.encode(each)) for each in changed])
        self.partitions.update((each.key, each) for each in changed)

    def _own_entry(self) -> Entry:
        return record_key(self.kind, self.group_id), json.encode(_Stored(self.epoch, self._basis))

    def _member_key(self, member_id: str) -> bytes:
        return record_key(SHARE_MEMBER, self.group_id, member_id)

    def _partition_key(self, key: PartitionKey) -> bytes:
        return record_key(SHARE_PARTITION, self.group_id, key[0].hex(), str(key[1]))

    def _session_end(self) -> float:
        timeout_ms = self.around.image.group_config(self.group_id).share_session_timeout_ms
        return self.around.clock.now() + timeout_ms / 1000


def _assign(
    members: Iterable[str], subscribers: Mapping[tuple[bytes, int], list[str]]
) -> dict[str, tuple[PartitionKey, ...]]:
    """Each partition gets a member, and each member a partition of each of its topics."""
    targets: dict[str, list[PartitionKey]] = {each: [] for each in members}
    for (topic_id, count), sharing in subscribers.items():
        sharing = sorted(sharing, key=lambda each: len(targets[each]))
        for turn in range(max(count, len(sharing))):
            targets[sharing[turn % len(sharing)]].append((topic_id, turn % count))
    return {member: tuple(sorted(keys)) for member, keys in targets.items()}
