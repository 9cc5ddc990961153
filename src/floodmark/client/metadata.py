"""Topics, their partitions and their leaders, as Metadata tells them."""

from dataclasses import dataclass

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_reply, unknown
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.errors import UsageError
from floodmark.metadata.names import INTERNAL_TOPICS, check_topic_name
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import id_text
from floodmark.protocol.messages import metadata
from floodmark.runtime.world import Address


@dataclass(frozen=True, order=True, slots=True)
class PartitionDescription:
    index: int
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]


def _check_name(name: str) -> None:
    try:
        check_topic_name(name)
    except ApiError as api_error:
        raise UsageError(str(api_error)) from None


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


async def leader_address(connections: Connections, name: str, index: int) -> Address:
    described = await describe_topic(connections, name) or ()
    if index >= len(described) or described[index].leader not in connections.brokers:
        raise RetriableError(f"{name}-{index} has no leader")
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
