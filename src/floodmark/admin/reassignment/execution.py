"""Carries a plan out, a few partitions at a time."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from floodmark.admin.elections import by_topic
from floodmark.admin.reassignment.plan import Reassignment, unfinished_path
from floodmark.admin.reassignment.planning import unfinished
from floodmark.admin.reassignment.throttle import remove_throttle
from floodmark.admin.snapshot import (
    SNAPSHOT_TIMEOUT,
    ClusterSnapshot,
    TopicPartition,
    ongoing_reassignments,
)
from floodmark.admin.topics import CHANGE_TIMEOUT, CHANGE_TIMEOUT_MS
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import alter_partition_reassignments as alter
from floodmark.protocol.messages import describe_log_dirs, metadata, unregister_broker
from floodmark.runtime.tasks import Backoff


class Progress(NamedTuple):
    moved: int
    copied_bytes: int
    absent: list[int]
    """Brokers that a move in flight needs, and that do not serve."""


async def replica_sizes(
    connections: Connections, topic_partitions: Collection[TopicPartition]
) -> dict[TopicPartition, dict[int, int]]:
    """Return the bytes of each replica whose broker answers."""
    topics = [
        describe_log_dirs.DescribableLogDirTopic(topic=topic, partitions=indexes)
        for topic, indexes in by_topic(topic_partitions).items()
    ]
    request = describe_log_dirs.DescribeLogDirsRequest(topics=topics)
    sizes: dict[TopicPartition, dict[int, int]] = {
        topic_partition: {} for topic_partition in topic_partitions
    }
    for broker_id, address in list(connections.brokers.items()):
        with suppress(Unreachable):
            reply = await connections.request_at(
                address, describe_log_dirs.API, request, SNAPSHOT_TIMEOUT
            )
            for topic in (each for result in reply.results for each in result.topics):
                for each in topic.partitions:
                    sizes.setdefault((topic.name, each.partition_index), {})[broker_id] = (
                        each.partition_size
                    )
    return sizes


async def bytes_to_copy(
    connections: Connections, snapshot: ClusterSnapshot, reassignments: Sequence[Reassignment]
) -> dict[TopicPartition, int]:
    sizes = await replica_sizes(connections, [each.topic_partition for each in reassignments])
    held = {
        (each.topic, each.partition): set(each.replicas) - set(each.adding)
        for each in snapshot.partitions
    }
    return {
        each.topic_partition: max(sizes[each.topic_partition].values(), default=0)
        * len(set(each.replicas) - held[each.topic_partition])
        for each in reassignments
    }


async def carry_out(
    connections: Connections,
    reassignments: Sequence[Reassignment],
    weights: Mapping[TopicPartition, int],
    at_once: int,
    report: Callable[[Progress], None],
) -> None:
    ongoing = await ongoing_reassignments(connections)
    waiting = deque(sorted(reassignments, key=lambda each: each.topic_partition not in ongoing))
    flying: dict[TopicPartition, Reassignment] = {}
    done: list[TopicPartition] = []
    pause = Backoff(0.02, 0.5)
    while waiting or flying:
        if starting := [waiting.popleft() for _ in range(min(at_once - len(flying), len(waiting)))]:
            await reassign(connections, {each.topic_partition: each.replicas for each in starting})
            flying |= {each.topic_partition: each for each in starting}
            pause = Backoff(0.02, 0.5)
        await asyncio.sleep(pause.next())
        ongoing = await ongoing_reassignments(connections)
        landed = [
            flying.pop(topic_partition)
            for topic_partition in list(flying)
            if topic_partition not in ongoing
        ]
        await _check_landed(connections, landed)
        done += [each.topic_partition for each in landed]
        sizes = await replica_sizes(connections, flying)
        copied = sum(weights[topic_partition] for topic_partition in done) + sum(
            min(
                weights[topic_partition],
                sum(
                    sizes[topic_partition].get(each, 0)
                    for each in ongoing[topic_partition].adding_replicas
                ),
            )
            for topic_partition in flying
        )
        needed = {each for reassignment in flying.values() for each in reassignment.replicas}
        report(Progress(len(done), copied, sorted(needed - connections.brokers.keys())))


async def cancel(connections: Connections, snapshot: ClusterSnapshot) -> int:
    """Return how many moves were in flight."""
    if flying := await ongoing_reassignments(connections):
        await reassign(connections, dict.fromkeys(flying))
    await clear_up(connections, snapshot)
    return len(flying)


async def clear_up(connections: Connections, snapshot: ClusterSnapshot) -> None:
    if reassignments := unfinished(snapshot):
        await remove_throttle(connections, snapshot, (each.topic for each in reassignments))
    unfinished_path(snapshot.cluster_id).unlink(missing_ok=True)


async def reassign(
    connections: Connections, targets: Mapping[TopicPartition, Sequence[int] | None]
) -> None:
    """None cancels a move."""
    topics = [
        alter.ReassignableTopic(
            name=topic,
            partitions=[
                alter.ReassignablePartition(partition_index=index, replicas=targets[topic, index])
                for index in indexes
            ],
        )
        for topic, indexes in by_topic(targets).items()
    ]
    request = alter.AlterPartitionReassignmentsRequest(timeout_ms=CHANGE_TIMEOUT_MS, topics=topics)
    reply = await connections.request_anywhere(alter.API, request, CHANGE_TIMEOUT)
    check_reply("move replicas", reply.error_code, reply.error_message)
    for topic in reply.responses:
        for each in topic.partitions:
            if each.error_code != ErrorCode.NO_REASSIGNMENT_IN_PROGRESS:
                action = f"change the replicas of {topic.name}-{each.partition_index}"
                check_reply(action, each.error_code, each.error_message)


async def retire(connections: Connections, broker_id: int) -> None:
    request = unregister_broker.UnregisterBrokerRequest(broker_id=broker_id)
    reply = await connections.request_anywhere(unregister_broker.API, request, CHANGE_TIMEOUT)
    check_reply(f"retire broker {broker_id}", reply.error_code, reply.error_message)


async def _check_landed(connections: Connections, reassignments: Sequence[Reassignment]) -> None:
    """A move that is no longer in progress may have been cancelled by someone else."""
    asked = [
        metadata.MetadataRequestTopic(name=name)
        for name in by_topic(each.topic_partition for each in reassignments)
    ]
    request = metadata.MetadataRequest(topics=asked, allow_auto_topic_creation=False)
    clock = asyncio.get_running_loop().time
    deadline = clock() + SNAPSHOT_TIMEOUT
    while True:
        reply = await connections.request_anywhere(metadata.API, request, REQUEST_TIMEOUT)
        found = {
            (topic.name, each.partition_index): tuple(each.replica_nodes)
            for topic in reply.topics
            for each in topic.partitions
        }
        # This broker may be a moment behind the controller.
        if not (
            astray := [
                each
                for each in reassignments
                if found.get(each.topic_partition, each.replicas) != each.replicas
            ]
        ):
            return
        if clock() > deadline:
            raise FloodmarkError(
                f"the move of {astray[0].name} was cancelled or replaced elsewhere"
            )
        await asyncio.sleep(0.05)
