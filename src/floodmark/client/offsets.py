"""Where partitions begin and end, and which offset a time has."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_allowed
from floodmark.client.metadata import PartitionDescription, existing_topic
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import list_offsets, metadata
from floodmark.protocol.offset_queries import EARLIEST, LATEST


async def offsets(
    connections: Connections,
    name: str,
    indexes: Sequence[int] | None,
    timeout: float,
    committed: bool = False,
) -> list[range]:
    async def attempt() -> list[range]:
        described = await existing_topic(connections, name)
        if indexes is not None:
            described = [described[index] for index in indexes]
        starts = await offsets_at(connections, name, described, EARLIEST)
        ends = await offsets_at(connections, name, described, LATEST, committed)
        return [
            range(starts[each.index], max(starts[each.index], ends[each.index]))
            for each in described
        ]

    return await with_retries(attempt, timeout)


async def known_offsets(
    connections: Connections, names: Collection[str] | None, timeout: float, committed: bool = False
) -> dict[str, list[range | None]]:
    """Return the readable offsets of these or all topics, asking each leader twice in all.

    It waits for no election: a partition whose leader does not answer has None.
    """
    topics = None if names is None else [metadata.MetadataRequestTopic(name=each) for each in names]
    request = metadata.MetadataRequest(topics=topics, allow_auto_topic_creation=False)
    reply = await connections.request_anywhere(metadata.API, request, timeout)
    brokers = connections.brokers
    found: dict[str, list[range | None]] = {}
    led: dict[int, dict[str, list[int]]] = {leader: {} for leader in brokers}
    for topic in (each for each in reply.topics if not each.error_code):
        found[name := topic.name or ""] = [None] * len(topic.partitions)
        for each in (each for each in topic.partitions if each.leader_id in led):
            led[each.leader_id].setdefault(name, []).append(each.partition_index)

    async def ask(leader: int, timestamp: int) -> dict[tuple[str, int], int]:
        wanted = [
            list_offsets.ListOffsetsTopic(
                name=name,
                partitions=[
                    list_offsets.ListOffsetsPartition(partition_index=index, timestamp=timestamp)
                    for index in indexes
                ],
            )
            for name, indexes in led[leader].items()
        ]
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1, isolation_level=int(committed), topics=wanted
        )
        reply = await connections.request_at(brokers[leader], list_offsets.API, request, timeout)
        return {
            (topic.name, each.partition_index): each.offset
            for topic in reply.topics
            for each in topic.partitions
            if not each.error_code
        }

    async def visit(leader: int) -> None:
        with suppress(Unreachable):
            starts, ends = await ask(leader, EARLIEST), await ask(leader, LATEST)
            for name, index in starts.keys() & ends.keys():
                start = starts[name, index]
                found[name][index] = range(start, max(start, ends[name, index]))

    await asyncio.gather(*(visit(leader) for leader in led if led[leader]))
    return found


async def offsets_at(
    connections: Connections,
    name: str,
    partitions: list[PartitionDescription],
    timestamp: int,
    committed: bool = False,
) -> dict[int, int]:
    answers = await list_offsets_at(connections, name, partitions, timestamp, committed)
    return {index: answer.offset for index, answer in answers.items()}


async def list_offsets_at(
    connections: Connections,
    name: str,
    partitions: list[PartitionDescription],
    timestamp: int,
    committed: bool = False,
) -> dict[int, list_offsets.ListOffsetsPartitionResponse]:
    by_leader: dict[int, list[list_offsets.ListOffsetsPartition]] = {}
    for each in partitions:
        if each.leader not in connections.brokers:
            raise RetriableError(f"{name}-{each.index} has no leader")
        by_leader.setdefault(each.leader, []).append(
            list_offsets.ListOffsetsPartition(
                partition_index=each.index,
                current_leader_epoch=each.leader_epoch,
                timestamp=timestamp,
            )
        )
    found, brokers = {}, connections.brokers
    for leader, wanted in by_leader.items():
        topic = list_offsets.ListOffsetsTopic(name=name, partitions=wanted)
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1, isolation_level=int(committed), topics=[topic]
        )
        response = await connections.request_at(
            brokers[leader], list_offsets.API, request, REQUEST_TIMEOUT
        )
        for answer in response.topics[0].partitions:
            check_allowed(f"describe topic {name}", answer.error_code)
            if answer.error_code:
                raise RetriableError(
                    f"{name}-{answer.partition_index}: {error_name(answer.error_code)}"
                )
            found[answer.partition_index] = answer
    return found
