"""What only Floodmark's brokers tell: each replica's own view, and the history."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from floodmark.admin.inspect_request import inspect_broker
from floodmark.admin.snapshot import SNAPSHOT_TIMEOUT, ClusterSnapshot, PartitionState
from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError
from floodmark.client.metadata import PartitionDescription
from floodmark.client.offsets import offsets_at
from floodmark.network.client import Unreachable
from floodmark.protocol.offset_queries import EARLIEST, LATEST
from floodmark.protocol.private import Event, InspectRequest, InspectResponse, ReplicaView
from floodmark.runtime.world import Address


@dataclass(frozen=True, slots=True)
class Inspection:
    views: dict[int, dict[int, ReplicaView]]
    """By partition, then by broker. A broker that does not answer is missing."""
    events: list[Event]
    bytes_in: dict[int, int]
    bytes_out: dict[int, int]


async def inspect_topic(
    connections: Connections,
    snapshot: ClusterSnapshot,
    partitions: Sequence[PartitionState],
    timeout: float = SNAPSHOT_TIMEOUT,
) -> Inspection:
    """Of another kind of broker, only the leaders' offsets are to be had."""
    topic, indexes = partitions[0].topic, [each.partition for each in partitions]
    asked = [each for each in snapshot.brokers.values() if each.answers]
    request = InspectRequest(topic=topic, partitions=indexes)
    answers = await asyncio.gather(
        *(inspect_broker(connections, each.address, request, timeout) for each in asked)
    )
    replies = {broker.id: reply for broker, reply in zip(asked, answers, strict=True) if reply}
    views: dict[int, dict[int, ReplicaView]] = {index: {} for index in indexes}
    for broker_id, reply in replies.items():
        for view in reply.replicas:
            views[view.partition_index][broker_id] = view
    if not replies:
        for each in partitions:
            views[each.partition] = await _public_view(connections, each)
    return Inspection(
        views,
        _merged(replies.values()),
        {broker_id: reply.bytes_in for broker_id, reply in replies.items()},
        {broker_id: reply.bytes_out for broker_id, reply in replies.items()},
    )


async def recent_events(connections: Connections, addresses: Iterable[Address]) -> list[Event]:
    asking = (
        inspect_broker(connections, each, InspectRequest(), SNAPSHOT_TIMEOUT) for each in addresses
    )
    return _merged(filter(None, await asyncio.gather(*asking)))


def with_partition(event: Event) -> str:
    return f"{event.topic}-{event.partition_index}: {event.text}" if event.topic else event.text


def time_of_day(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms / 1000).time().isoformat("milliseconds")


def moment(at_ms: int) -> str:
    when = datetime.fromtimestamp(at_ms // 1000)
    return str(when.time() if when.date() == datetime.now().date() else when)


async def _public_view(connections: Connections, state: PartitionState) -> dict[int, ReplicaView]:
    index = state.partition
    described = [
        PartitionDescription(index, state.leader, state.leader_epoch, state.replicas, state.isr)
    ]
    try:
        start, stable, end = [
            (await offsets_at(connections, state.topic, described, *each))[index]
            for each in ((EARLIEST, False), (LATEST, True), (LATEST, False))
        ]
    except (RetriableError, Unreachable):
        return {}
    view = ReplicaView(
        partition_index=index,
        start_offset=start,
        stable_offset=stable,
        high_watermark=end,
        end_offset=end,
        leads=True,
    )
    return {state.leader: view}


def _merged(replies: Iterable[InspectResponse]) -> list[Event]:
    """A broker that restarted from a snapshot has less of the history than others."""
    events = {(each.offset, each.text): each for reply in replies for each in reply.events}
    return sorted(events.values(), key=lambda each: each.offset)
