"""Where partitions begin and end, and which offset a time has."""

from collections.abc import Sequence

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_allowed
from floodmark.client.metadata import PartitionDescription, existing_topic
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import list_offsets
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
