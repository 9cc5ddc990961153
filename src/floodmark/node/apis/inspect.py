"""A private request: a broker's own view of a topic's replicas, and the history that it keeps."""

from collections.abc import Iterator
from heapq import nlargest
from math import inf

from floodmark.metadata.history import Change
from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.metadata.narration import OTHER, tell_change, tell_cluster_event
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol import private
from floodmark.protocol.acls import Operation
from floodmark.protocol.private import (
    DamageView,
    EpochStart,
    Event,
    FollowerView,
    InspectRequest,
    InspectResponse,
    ReplicaView,
)
from floodmark.replication.metrics import Traffic
from floodmark.replication.replica import Replica

MAX_CHANGES_OF_ALL_TOPICS = 200

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    broker: BrokerContext, request: InspectRequest, _: RequestContext
) -> InspectResponse:
    history, image = broker.view.history, broker.image
    events = [
        Event(offset=offset, at_ms=at_ms, kind=OTHER, text=tell_cluster_event(record))
        for offset, at_ms, record in history.cluster
    ]
    if request.topic is None:
        changes = (
            (change.offset, key, change)
            for key, kept in history.partitions.items()
            if image.topics[key[0]].name not in INTERNAL_TOPICS
            for change in kept
            if change.old is not None
        )
        for _offset, (topic_id, index), change in nlargest(MAX_CHANGES_OF_ALL_TOPICS, changes):
            events += _events(image.topics[topic_id].name, index, change)
        return InspectResponse(events=events)

    replicas = []
    if topic := image.topics_by_name.get(request.topic):
        for index in dict.fromkeys(request.partitions):
            for change in history.partitions.get((topic.topic_id, index), ()):
                events += _events(topic.name, index, change)
            if replica := broker.replicas.replicas.get((topic.topic_id, index)):
                replicas.append(_view(replica))
    traffic = broker.replicas.host.metrics.topics.get(request.topic) or Traffic()
    return InspectResponse(
        bytes_in=traffic.bytes_in,
        records_in=traffic.records_in,
        bytes_out=traffic.bytes_out - traffic.console_bytes_out,
        replicas=replicas,
        events=events,
        damage=list(_damage(broker)),
        free_bytes=broker.replicas.host.reserve.free_bytes,
        disk_is_full=broker.replicas.host.reserve.disk_is_full,
    )


def _damage(broker: BrokerContext) -> Iterator[DamageView]:
    for replica in broker.replicas.replicas.values():
        for each in replica.health.damage:
            yield DamageView(
                topic=replica.topic_name,
                partition_index=replica.key[1],
                offset=max(each.offset, replica.log.start_offset),
                end_offset=each.end_offset,
                path=each.path,
                has_no_good_copy=replica.health.has_no_good_copy,
            )


def _events(topic: str, index: int, change: Change) -> Iterator[Event]:
    for kind, broker_id, text in tell_change(change):
        yield Event(
            offset=change.offset,
            at_ms=change.at_ms,
            topic=topic,
            partition_index=index,
            kind=kind,
            broker_id=broker_id,
            text=text,
        )


def _view(replica: Replica) -> ReplicaView:
    log, now = replica.log, replica.host.clock.now()
    followers = replica.leadership.followers.values() if replica.leadership else ()
    return ReplicaView(
        partition_index=replica.key[1],
        start_offset=log.start_offset,
        stable_offset=replica.stable_offset,
        high_watermark=replica.high_watermark,
        end_offset=log.end_offset,
        epochs=[EpochStart(epoch=epoch, start_offset=start) for epoch, start in log.epochs.entries],
        leads=replica.leadership is not None,
        followers=[
            FollowerView(
                broker_id=each.broker_id,
                position=each.position,
                silent_ms=-1 if each.fetched_at == -inf else round(1000 * (now - each.fetched_at)),
            )
            for each in followers
        ],
    )


HANDLER = ApiHandler(private.INSPECT, authorize, handle)
