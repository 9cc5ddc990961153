"""The groups of one partition of `__consumer_offsets`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf
from typing import TypeVar

from msgspec import json

from floodmark.coordination.shard import Entry, Shard
from floodmark.groups import offsets
from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.classic_members import ClassicMembers
from floodmark.groups.consumer.group import MEMBER, ConsumerGroup
from floodmark.groups.group import EMPTY, Group, GroupEnvironment
from floodmark.groups.offsets import NEVER, Committed, OffsetTable, TopicPartition
from floodmark.groups.share.group import SHARE_MEMBER, SHARE_PARTITION, ShareGroup
from floodmark.metadata.authorizer import Authorizer
from floodmark.protocol.batch import Header, Record
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker
from floodmark.protocol.schema import ZERO_ID
from floodmark.replication.replica import Replica
from floodmark.runtime.world import Random

Kind = TypeVar("Kind", bound=Group)


class GroupShard(Shard):
    def __init__(self, replica: Replica, random: Random, authorizer: Authorizer) -> None:
        super().__init__(replica, random)
        self.groups: dict[str, Group] = {}
        self.offsets = OffsetTable()
        self.around = GroupEnvironment(
            self.config, self.host.image, authorizer, self.clock, random, self.write
        )
        self._stored: dict[bytes, bytes] = {}
        self._timers: dict[str, tuple[float, asyncio.TimerHandle]] = {}

    def replay(self, header: Header, record: Record) -> None:
        key = record.key or b""
        if key.startswith(offsets.KEY_VERSION):
            self.offsets.note(*offsets.decode(key, record.value), record.offset, header.producer_id)
        elif record.value is None:
            self._stored.pop(key, None)
        else:
            self._stored[key] = record.value

    def replay_marker(self, marker: Marker) -> None:
        self.offsets.end_transaction(marker)

    def begin(self) -> None:
        stored = [(json.decode(key, type=list[str]), value) for key, value in self._stored.items()]
        self._stored.clear()
        parts = defaultdict(list)
        for (kind, group_id, *_), value in stored:
            parts[kind, group_id].append(value)
        for (kind, group_id, *_), value in stored:
            if kind == ClassicGroup.kind:
                self.groups[group_id] = classic = ClassicGroup(group_id, self.around)
                classic.restore(value)
            elif kind == ConsumerGroup.kind:
                self.groups[group_id] = consumer = ConsumerGroup(group_id, self.around)
                consumer.restore(value, parts[MEMBER, group_id])
            elif kind == ShareGroup.kind:
                self.groups[group_id] = share = ShareGroup(group_id, self.around)
                share.restore(
                    value, parts[SHARE_MEMBER, group_id], parts[SHARE_PARTITION, group_id]
                )
        for group_id in self.offsets.group_ids():
            self.groups.setdefault(group_id, ClassicGroup(group_id, self.around))
        for group in self.groups.values():
            self.watch(group)
        self.every(
            self.config.offsets_retention_check_interval_ms,
            lambda: list(self.groups),
            self._expire_offsets,
        )

    def close(self) -> None:
        super().close()
        for _, timer in self._timers.values():
            timer.cancel()
        for group in self.groups.values():
            group.abandon(ErrorCode.NOT_COORDINATOR)

    def find(self, group_id: str, kind: type[Kind], otherwise: ErrorCode) -> Kind:
        group = self.groups.get(group_id)
        if not isinstance(group, kind):
            problem = "was not found" if group is None else f"uses the {group.kind} protocol"
            raise ApiError(otherwise, f"Group {group_id} {problem}.")
        return group

    def find_or_create(self, group_id: str, kind: type[Kind], otherwise: ErrorCode) -> Kind:
        """An empty group can change its protocol. A new one exists only once it is watched."""
        group = self.groups.get(group_id)
        self.check_room(group_id)
        may_change = kind.has_offsets and group and group.has_offsets and group.state == EMPTY
        if group is None or (may_change and not isinstance(group, kind)):
            return kind(group_id, self.around)
        return self.find(group_id, kind, otherwise)

    def for_classic_member(self, group_id: str) -> ClassicGroup | ClassicMembers:
        group = self.groups.get(group_id)
        if isinstance(group, ConsumerGroup):
            return ClassicMembers(group)
        return self.find(group_id, ClassicGroup, ErrorCode.UNKNOWN_MEMBER_ID)

    def check_room(self, group_id: str) -> None:
        if group_id not in self.groups and len(self.groups) >= self.config.max_groups_per_partition:
            raise ApiError(
                ErrorCode.POLICY_VIOLATION, "The coordinator is at max.groups.per.partition."
            )

    def watch(self, group: Group) -> None:
        """Call after anything that may have made a group, or brought a deadline of it nearer."""
        if (old := self.groups.get(group.group_id, group)) is not group:
            self.write(old.tombstones())
            old.abandon(ErrorCode.REBALANCE_IN_PROGRESS)
        self.groups[group.group_id] = group
        deadline = group.next_deadline()
        planned, timer = self._timers.get(group.group_id, (inf, None))
        if deadline < planned:
            if timer is not None:
                timer.cancel()
            delay = max(deadline - self.clock.now(), 0.001)
            timer = asyncio.get_running_loop().call_later(delay, self._expire, group.group_id)
            self._timers[group.group_id] = deadline, timer

    def committed_offsets(self, group_id: str) -> dict[TopicPartition, Committed]:
        """Offsets in a topic that has been deleted count for nothing in a new one of its name."""
        topics = self.host.image.topics_by_name
        return {
            topic_partition: committed
            for topic_partition, (_, committed) in self.offsets.groups.get(group_id, {}).items()
            if topic_partition.topic in topics
            and committed.topic_id in (ZERO_ID, topics[topic_partition.topic].topic_id)
        }

    def commit_offsets(
        self,
        group_id: str,
        wanted: Mapping[TopicPartition, Committed],
        producer: tuple[int, int] | None,
    ) -> None:
        entries = [
            (offsets.encode_key(group_id, topic_partition), offsets.encode_value(each))
            for topic_partition, each in wanted.items()
        ]
        first = self.write(entries, producer)
        for position, (topic_partition, committed) in enumerate(wanted.items(), first):
            self.offsets.note(
                group_id, topic_partition, committed, position, producer[0] if producer else -1
            )

    def delete_offsets(
        self, group_id: str, topic_partitions: Iterable[TopicPartition], also: Iterable[Entry] = ()
    ) -> None:
        topic_partitions = dict.fromkeys(topic_partitions)
        self.write(
            [
                *(
                    (offsets.encode_key(group_id, topic_partition), None)
                    for topic_partition in topic_partitions
                ),
                *also,
            ]
        )
        for topic_partition in topic_partitions:
            self.offsets.note(group_id, topic_partition, None, 0)

    def delete_group(self, group: Group) -> None:
        group_id = group.group_id
        topic_partitions = [*self.offsets.groups.get(group_id, ()), *self.offsets.pending(group_id)]
        self.delete_offsets(group_id, topic_partitions, group.tombstones())
        del self.groups[group_id]

    def _expire(self, group_id: str) -> None:
        del self._timers[group_id]
        if self.is_current and (group := self.groups.get(group_id)):
            try:
                group.expire()
                self.watch(group)
            except Exception as error:
                # The event loop would only log it, and a full disk must stop the node.
                self.tasks.on_failure(error)

    def _expire_offsets(self, group_id: str) -> None:
        if (group := self.groups.get(group_id)) is None:
            return
        if isinstance(group, ShareGroup):
            group.forget(each for each, _ in group.partitions if each not in self.host.image.topics)
            return
        now, pending = self.clock.wall_milliseconds(), self.offsets.pending(group_id)
        retention = self.config.offsets_retention_minutes * 60_000
        subscribed = group.subscribed_topics()
        live = self.committed_offsets(group_id)

        def has_expired(topic_partition: TopicPartition) -> bool:
            if (committed := live.get(topic_partition)) is None:
                return True
            if subscribed is None or topic_partition.topic in subscribed:
                return False
            if committed.expires_at != NEVER:
                return now >= committed.expires_at
            return now - max(committed.committed_at, group.idle_since() or 0) >= retention

        stored = self.offsets.groups.get(group_id, ())
        self.delete_offsets(
            group_id, [each for each in stored if each not in pending and has_expired(each)]
        )
        unused = group_id not in self.offsets.groups and not pending
        if unused and group.state == EMPTY and group.next_deadline() == inf:
            self.delete_group(group)
