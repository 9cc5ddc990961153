"""The state of a whole cluster, from Kafka's public requests and each broker's own view."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from floodmark.admin.inspect_request import inspect_broker
from floodmark.admin.quorum import QuorumState, find_quorum
from floodmark.admin.settings import topic_settings
from floodmark.client.connections import Connections
from floodmark.client.errors import AuthorizationError, check_reply, chosen_partitions
from floodmark.client.metadata import existing_topic
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.metadata.records import NO_LEADER
from floodmark.network.client import Unreachable
from floodmark.protocol.messages import describe_cluster, metadata
from floodmark.protocol.messages import describe_topic_partitions as paging
from floodmark.protocol.messages import list_partition_reassignments as listing
from floodmark.protocol.private import InspectRequest
from floodmark.runtime.world import Address

SNAPSHOT_TIMEOUT = 5.0
"""Longer than an election takes, so that one is not mistaken for a lost quorum."""

TopicPartition = tuple[str, int]


class Condition(StrEnum):
    OFFLINE = "offline"
    UNREADABLE = "unreadable"
    UNDER_MINIMUM = "under-min-isr"
    DAMAGED = "damaged"
    UNDER_REPLICATED = "under-replicated"
    HEALTHY = "healthy"


@dataclass(frozen=True, slots=True)
class BrokerState:
    id: int
    address: Address
    rack: str | None
    fenced: bool
    answers: bool
    free_bytes: int | None = None
    disk_is_full: bool = False

    @property
    def serves(self) -> bool:
        return self.answers and not self.fenced

    @property
    def state(self) -> str:
        if not self.answers:
            return "down" if self.fenced else "silent"
        return "fenced" if self.fenced else "serving"


@dataclass(frozen=True, slots=True)
class DamagedRange:
    broker: int
    path: str
    offset: int
    end_offset: int
    has_no_good_copy: bool

    @property
    def offsets(self) -> str:
        last = self.end_offset - 1
        return f"offsets {self.offset:,} to {last:,}" if last > self.offset else f"offset {last:,}"


@dataclass(frozen=True, slots=True)
class PartitionState:
    topic: str
    partition: int
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    elr: tuple[int, ...] = ()
    last_known_elr: tuple[int, ...] = ()
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    minimum: int = 1
    damage: tuple[DamagedRange, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"

    @property
    def unreadable(self) -> list[DamagedRange]:
        return [
            each for each in self.damage if each.broker == self.leader and each.has_no_good_copy
        ]

    @property
    def condition(self) -> Condition:
        if self.leader == NO_LEADER:
            return Condition.OFFLINE
        if self.unreadable:
            return Condition.UNREADABLE
        if len(self.isr) < self.minimum:
            return Condition.UNDER_MINIMUM
        if self.damage:
            return Condition.DAMAGED
        if len(self.isr) < len(self.replicas) - len(self.adding):
            return Condition.UNDER_REPLICATED
        return Condition.HEALTHY


@dataclass(frozen=True, slots=True)
class ClusterSnapshot:
    cluster_id: str
    quorum: QuorumState | None
    """Without one, all else is as a broker last heard it."""
    brokers: dict[int, BrokerState]
    partitions: list[PartitionState]

    def of_topic(self, name: str, index: int | None = None) -> list[PartitionState]:
        found = [each for each in self.partitions if each.topic == name]
        return [found[each] for each in chosen_partitions(name, index, len(found))]


async def describe_cluster_state(
    connections: Connections, topic: str | None = None, timeout: float = SNAPSHOT_TIMEOUT
) -> ClusterSnapshot:
    no_topics = metadata.MetadataRequest(topics=[])
    await connections.request_anywhere(metadata.API, no_topics, timeout)
    quorum = await find_quorum(connections, timeout)
    await connections.request_anywhere(metadata.API, no_topics, timeout)
    if topic is not None:
        await existing_topic(connections, topic)
    request = describe_cluster.DescribeClusterRequest(include_fenced_brokers=True)
    cluster = await connections.request_anywhere(describe_cluster.API, request, timeout)
    check_reply("describe the cluster", cluster.error_code, cluster.error_message)

    damage: dict[TopicPartition, list[DamagedRange]] = {}

    async def visit(broker: describe_cluster.DescribeClusterBroker) -> BrokerState:
        address = Address(broker.host, broker.port)
        try:
            async with asyncio.timeout(timeout):
                await connections.request_at(address, describe_cluster.API, request, timeout)
                own = await inspect_broker(connections, address, InspectRequest(topic=""), timeout)
        except (Unreachable, TimeoutError):
            return BrokerState(broker.broker_id, address, broker.rack, broker.is_fenced, False)
        state = BrokerState(broker.broker_id, address, broker.rack, broker.is_fenced, True)
        if own is None or own.free_bytes < 0:
            return state
        for each in own.damage:
            found = DamagedRange(
                state.id, each.path, each.offset, each.end_offset, each.has_no_good_copy
            )
            damage.setdefault((each.topic, each.partition_index), []).append(found)
        return replace(state, free_bytes=own.free_bytes, disk_is_full=own.disk_is_full)

    listed = sorted(cluster.brokers, key=lambda each: each.broker_id)
    brokers = {each.id: each for each in await asyncio.gather(*map(visit, listed))}
    moves = await ongoing_reassignments(connections) if quorum else {}
    partitions = [
        replace(each, damage=tuple(found))
        if (found := damage.get((each.topic, each.partition)))
        else each
        for each in await _partitions(connections, [topic] if topic else [], moves)
    ]
    return ClusterSnapshot(cluster.cluster_id, quorum, brokers, partitions)


async def snapshot_of_topics(
    connections: Connections, topic: str | None = None
) -> tuple[list[PartitionState], bool]:
    """Return the partitions, and whether the quorum is known to be lost. Any user may ask."""
    try:
        snapshot = await describe_cluster_state(connections, topic)
    except AuthorizationError:
        if topic is not None:
            await existing_topic(connections, topic)
        return await _partitions(connections, [topic] if topic else [], {}), False
    return snapshot.partitions, snapshot.quorum is None


async def ongoing_reassignments(
    connections: Connections,
) -> dict[TopicPartition, listing.OngoingPartitionReassignment]:
    request = listing.ListPartitionReassignmentsRequest(
        timeout_ms=round(SNAPSHOT_TIMEOUT * 1000), topics=None
    )
    reply = await connections.request_anywhere(listing.API, request, REQUEST_TIMEOUT)
    check_reply("list the moves in progress", reply.error_code, reply.error_message)
    return {
        (one.name, each.partition_index): each for one in reply.topics for each in one.partitions
    }


async def _partitions(
    connections: Connections,
    names: Sequence[str],
    moves: dict[TopicPartition, listing.OngoingPartitionReassignment],
) -> list[PartitionState]:
    found = await _read_pages(connections, names)
    topics = dict.fromkeys(name for name, _ in found)
    settings = await topic_settings(connections, topics, [MIN_INSYNC_REPLICAS])
    return [
        PartitionState(
            name,
            index,
            each.leader_id,
            each.leader_epoch,
            tuple(each.replica_nodes),
            tuple(each.isr_nodes),
            tuple(each.eligible_leader_replicas or ()),
            tuple(each.last_known_elr or ()),
            tuple(move.adding_replicas) if (move := moves.get((name, index))) else (),
            tuple(move.removing_replicas) if move else (),
            min(int(settings[name].get(MIN_INSYNC_REPLICAS, 1)), len(each.replica_nodes)),
        )
        for (name, index), each in sorted(found.items())
    ]


async def _read_pages(
    connections: Connections, names: Sequence[str]
) -> dict[TopicPartition, paging.DescribeTopicPartitionsResponsePartition]:
    found = {}
    request = paging.DescribeTopicPartitionsRequest(
        topics=[paging.TopicRequest(name=name) for name in names]
    )
    while True:
        reply = await connections.request_anywhere(paging.API, request, REQUEST_TIMEOUT)
        for topic in reply.topics:
            for each in topic.partitions:
                found[topic.name or "", each.partition_index] = each
        if (cursor := reply.next_cursor) is None:
            return found
        request.cursor = paging.RequestCursor(
            topic_name=cursor.topic_name, partition_index=cursor.partition_index
        )
