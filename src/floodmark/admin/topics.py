"""Creating topics, and finding out where they stand."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from floodmark.admin.connections import Connections, Outage
from floodmark.admin.refusals import check_allowed, check_reply, unknown
from floodmark.config.describe import ResourceType
from floodmark.config.settings import INT_MAX
from floodmark.errors import FloodmarkError, UsageError
from floodmark.metadata.names import INTERNAL_TOPICS, check_topic_name
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode, Refusal, error_name
from floodmark.protocol.ids import id_text
from floodmark.protocol.messages import (
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
    list_offsets,
    metadata,
)
from floodmark.protocol.offset_queries import EARLIEST, LATEST
from floodmark.runtime.tasks import Backoff
from floodmark.runtime.world import Address

REQUEST_TIMEOUT = 10.0
CHANGE_TIMEOUT_MS = 15_000
CHANGE_PATIENCE = 40.0
"""Longer than a broker looks for a controller, so that its own answer is heard."""

Result = TypeVar("Result")


@dataclass(frozen=True, order=True, slots=True)
class PartitionDescription:
    index: int
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]


class NotYet(Exception):
    """The cluster is between two states. The message says what is missing."""


async def patiently(
    attempt: Callable[[], Awaitable[Result]], timeout: float, *, through_outage: bool = False
) -> Result:
    loop, backoff = asyncio.get_running_loop(), Backoff(0.005, 0.2)
    deadline = loop.time() + timeout
    while True:
        try:
            return await attempt()
        except (NotYet, Unreachable, Outage) as error:
            if isinstance(error, Outage) and not through_outage:
                raise
            if loop.time() >= deadline:
                raise FloodmarkError(f"gave up after {timeout:g} s: {error}") from None
        await asyncio.sleep(backoff.next())


def _check_name(name: str) -> None:
    try:
        check_topic_name(name)
    except Refusal as refusal:
        raise UsageError(str(refusal)) from None


def check_writable(name: str) -> None:
    _check_name(name)
    if name in INTERNAL_TOPICS:
        raise UsageError(f"topic {name} belongs to the cluster's coordinators: choose another name")


async def _metadata(connections: Connections, name: str) -> metadata.MetadataResponseTopic | None:
    _check_name(name)
    request = metadata.MetadataRequest(
        topics=[metadata.MetadataRequestTopic(name=name)], allow_auto_topic_creation=False
    )
    [topic] = (await connections.request_anywhere(metadata.API, request, REQUEST_TIMEOUT)).topics
    if topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
        return None
    check_reply(f"describe topic {name}", topic.error_code)
    return topic


async def topic_names(connections: Connections) -> list[str]:
    request = metadata.MetadataRequest(topics=None)
    reply = await connections.request_anywhere(metadata.API, request, REQUEST_TIMEOUT)
    return [each.name or "" for each in reply.topics]


async def existing_topic(connections: Connections, name: str) -> list[PartitionDescription]:
    if (described := await describe_topic(connections, name)) is None:
        raise unknown("topic", name, await topic_names(connections))
    return described


async def topic_id(connections: Connections, name: str) -> str | None:
    topic = await _metadata(connections, name)
    return None if topic is None else id_text(topic.topic_id)


async def topic_setting(connections: Connections, name: str, setting: str) -> str:
    resource = describe_configs.DescribeConfigsResource(
        resource_type=ResourceType.TOPIC, resource_name=name, configuration_keys=[setting]
    )
    request = describe_configs.DescribeConfigsRequest(resources=[resource])

    async def attempt() -> str:
        reply = await connections.request_anywhere(describe_configs.API, request, REQUEST_TIMEOUT)
        [result] = reply.results
        check_allowed(f"describe the settings of topic {name}", result.error_code)
        if not result.configs:
            raise NotYet(f"{setting} of topic {name}: {error_name(result.error_code)}")
        return result.configs[0].value or ""

    return await patiently(attempt, REQUEST_TIMEOUT)


async def leader_address(connections: Connections, name: str, index: int) -> Address:
    described = await describe_topic(connections, name) or ()
    if index >= len(described) or described[index].leader not in connections.brokers:
        raise NotYet(f"{name}-{index} has no leader")
    return connections.brokers[described[index].leader]


async def describe_topic(connections: Connections, name: str) -> list[PartitionDescription] | None:
    if (topic := await _metadata(connections, name)) is None:
        return None
    return sorted(
        PartitionDescription(
            each.partition_index,
            each.leader_id,
            each.leader_epoch,
            tuple(each.replica_nodes),
            tuple(each.isr_nodes),
        )
        for each in topic.partitions
    )


async def create_topic(
    connections: Connections,
    name: str,
    partitions: int | None,
    settings: Mapping[str, str],
    exist_ok: bool,
    timeout: float,
    replication_factor: int | None = None,
) -> None:
    check_writable(name)
    if partitions is not None and not 1 <= partitions <= INT_MAX:
        raise UsageError(f"a topic cannot have {partitions} partitions")
    wanted = create_topics.CreatableTopic(
        name=name,
        num_partitions=partitions or -1,
        replication_factor=replication_factor or -1,
        configs=[
            create_topics.CreatableTopicConfig(name=key, value=settings[key]) for key in settings
        ],
    )
    request = create_topics.CreateTopicsRequest(topics=[wanted], timeout_ms=round(timeout * 1000))
    response = await connections.request_anywhere(
        create_topics.API, request, timeout + REQUEST_TIMEOUT
    )
    [result] = response.topics
    if not (exist_ok and result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS):
        check_reply(f"create topic {name}", result.error_code, result.error_message)

    async def leaders_answer() -> None:
        if (described := await describe_topic(connections, name)) is None:
            raise NotYet(f"topic {name} has not appeared")
        await offsets_at(connections, name, described, EARLIEST)

    await patiently(leaders_answer, timeout)


async def grow_topic(connections: Connections, name: str, partitions: int) -> None:
    wanted = create_partitions.CreatePartitionsTopic(name=name, count=partitions, assignments=None)
    request = create_partitions.CreatePartitionsRequest(
        topics=[wanted], timeout_ms=CHANGE_TIMEOUT_MS
    )
    reply = await connections.request_anywhere(create_partitions.API, request, CHANGE_PATIENCE)
    [result] = reply.results
    check_reply(f"grow topic {name}", result.error_code, result.error_message)


async def delete_topic(connections: Connections, name: str) -> None:
    check_writable(name)
    request = delete_topics.DeleteTopicsRequest(topic_names=[name], timeout_ms=CHANGE_TIMEOUT_MS)
    reply = await connections.request_anywhere(delete_topics.API, request, CHANGE_PATIENCE, 5)
    [result] = reply.responses
    check_reply(f"delete topic {name}", result.error_code, result.error_message)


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

    return await patiently(attempt, timeout)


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
            raise NotYet(f"{name}-{each.index} has no leader")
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
                raise NotYet(f"{name}-{answer.partition_index}: {error_name(answer.error_code)}")
            found[answer.partition_index] = answer
    return found
