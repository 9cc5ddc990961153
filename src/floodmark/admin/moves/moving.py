"""Carries a plan out, a few partitions at a time."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from floodmark.admin.connections import Connections
from floodmark.admin.elections import by_topic
from floodmark.admin.moves.plan import Move, unfinished_path
from floodmark.admin.moves.planning import unfinished
from floodmark.admin.moves.throttle import remove_throttle
from floodmark.admin.refusals import check_reply
from floodmark.admin.survey import PATIENCE, Place, Survey, moves_in_progress
from floodmark.admin.topics import CHANGE_PATIENCE, CHANGE_TIMEOUT_MS, REQUEST_TIMEOUT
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
    connections: Connections, places: Collection[Place]
) -> dict[Place, dict[int, int]]:
    """Return the bytes of each replica whose broker answers."""
    topics = [
        describe_log_dirs.DescribableLogDirTopic(topic=topic, partitions=indexes)
        for topic, indexes in by_topic(places).items()
    ]
    request = describe_log_dirs.DescribeLogDirsRequest(topics=topics)
    sizes: dict[Place, dict[int, int]] = {place: {} for place in places}
    for broker_id, address in list(connections.brokers.items()):
        with suppress(Unreachable):
            reply = await connections.request_at(address, describe_log_dirs.API, request, PATIENCE)
            for topic in (each for result in reply.results for each in result.topics):
                for each in topic.partitions:
                    sizes.setdefault((topic.name, each.partition_index), {})[broker_id] = (
                        each.partition_size
                    )
    return sizes


async def bytes_to_copy(
    connections: Connections, survey: Survey, moves: Sequence[Move]
) -> dict[Place, int]:
    sizes = await replica_sizes(connections, [each.place for each in moves])
    held = {
        (each.topic, each.partition): set(each.replicas) - set(each.adding)
        for each in survey.partitions
    }
    return {
        each.place: max(sizes[each.place].values(), default=0)
        * len(set(each.replicas) - held[each.place])
        for each in moves
    }


async def carry_out(
    connections: Connections,
    moves: Sequence[Move],
    weights: Mapping[Place, int],
    at_once: int,
    report: Callable[[Progress], None],
) -> None:
    ongoing = await moves_in_progress(connections)
    waiting = deque(sorted(moves, key=lambda each: each.place not in ongoing))
    flying: dict[Place, Move] = {}
    done: list[Place] = []
    pause = Backoff(0.02, 0.5)
    while waiting or flying:
        if starting := [waiting.popleft() for _ in range(min(at_once - len(flying), len(waiting)))]:
            await reassign(connections, {each.place: each.replicas for each in starting})
            flying |= {each.place: each for each in starting}
            pause = Backoff(0.02, 0.5)
        await asyncio.sleep(pause.next())
        ongoing = await moves_in_progress(connections)
        landed = [flying.pop(place) for place in list(flying) if place not in ongoing]
        await _check_landed(connections, landed)
        done += [each.place for each in landed]
        sizes = await replica_sizes(connections, flying)
        copied = sum(weights[place] for place in done) + sum(
            min(
                weights[place],
                sum(sizes[place].get(each, 0) for each in ongoing[place].adding_replicas),
            )
            for place in flying
        )
        needed = {each for move in flying.values() for each in move.replicas}
        report(Progress(len(done), copied, sorted(needed - connections.brokers.keys())))


async def cancel(connections: Connections, survey: Survey) -> int:
    """Return how many moves were in flight."""
    if flying := await moves_in_progress(connections):
        await reassign(connections, dict.fromkeys(flying))
    await clear_up(connections, survey)
    return len(flying)


async def clear_up(connections: Connections, survey: Survey) -> None:
    if moves := unfinished(survey):
        await remove_throttle(connections, survey, (each.topic for each in moves))
    unfinished_path(survey.cluster_id).unlink(missing_ok=True)


async def reassign(connections: Connections, targets: Mapping[Place, Sequence[int] | None]) -> None:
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
    reply = await connections.request_anywhere(alter.API, request, CHANGE_PATIENCE)
    check_reply("move replicas", reply.error_code, reply.error_message)
    for topic in reply.responses:
        for each in topic.partitions:
            if each.error_code != ErrorCode.NO_REASSIGNMENT_IN_PROGRESS:
                action = f"change the replicas of {topic.name}-{each.partition_index}"
                check_reply(action, each.error_code, each.error_message)


async def retire(connections: Connections, broker_id: int) -> None:
    request = unregister_broker.UnregisterBrokerRequest(broker_id=broker_id)
    reply = await connections.request_anywhere(unregister_broker.API, request, CHANGE_PATIENCE)
    check_reply(f"retire broker {broker_id}", reply.error_code, reply.error_message)


async def _check_landed(connections: Connections, moves: Sequence[Move]) -> None:
    """A move that is no longer in progress may have been cancelled by someone else."""
    asked = [
        metadata.MetadataRequestTopic(name=name) for name in by_topic(each.place for each in moves)
    ]
    request = metadata.MetadataRequest(topics=asked, allow_auto_topic_creation=False)
    clock = asyncio.get_running_loop().time
    deadline = clock() + PATIENCE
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
                each for each in moves if found.get(each.place, each.replicas) != each.replicas
            ]
        ):
            return
        if clock() > deadline:
            raise FloodmarkError(
                f"the move of {astray[0].name} was cancelled or replaced elsewhere"
            )
        await asyncio.sleep(0.05)
