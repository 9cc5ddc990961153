"""DescribeTopicPartitions: Metadata in pages, with the eligible leader replicas."""

from typing import Any

from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.metadata.records import NO_LEADER, Broker, Partition
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.metadata import (
    name_error,
    narrow_topic_operations,
    reachable_brokers,
)
from floodmark.node.authorization import Proceed, authorize_each, combined, filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import ALL_TOPIC_OPERATIONS, Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_topic_partitions import (
    API,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition,
    DescribeTopicPartitionsResponseTopic,
    RequestCursor,
    ResponseCursor,
    TopicRequest,
)

MAX_PARTITIONS = 2000


async def authorize(
    rights: Rights,
    request: DescribeTopicPartitionsRequest,
    proceed: Proceed,
) -> Any:
    if not request.topics:
        # Filtering the reply would be too late: its cursor names the next topic.
        names = sorted(filter(rights.sees, rights.image.topics_by_name))
        if request.cursor and request.cursor.topic_name not in names:
            names = [each for each in names if each > request.cursor.topic_name]
            request.cursor = None
        if not names:
            return DescribeTopicPartitionsResponse()
        request.topics = [TopicRequest(name=each) for each in names]
    return await _authorize_named(rights, request, proceed)


_authorize_named = combined(
    authorize_each(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.DESCRIBE, topic.name),
        lambda topic, error: DescribeTopicPartitionsResponseTopic(
            name=topic.name, error_code=error
        ),
    ),
    filter_response(narrow_topic_operations),
)


async def handle(
    broker: BrokerContext, request: DescribeTopicPartitionsRequest, context: RequestContext
) -> DescribeTopicPartitionsResponse:
    image, cursor = broker.image, request.cursor or RequestCursor()
    names = sorted({each.name for each in request.topics} or image.topics_by_name)
    if cursor.partition_index < 0 or (
        request.cursor and request.topics and cursor.topic_name not in names
    ):
        refused = DescribeTopicPartitionsResponseTopic
        return DescribeTopicPartitionsResponse(
            topics=[
                refused(name=each.name, error_code=ErrorCode.INVALID_REQUEST)
                for each in request.topics
            ]
        )
    reachable = reachable_brokers(image, context.listener_name)
    room = max(1, min(request.response_partition_limit, MAX_PARTITIONS))
    topics, next_cursor = [], None
    for name in (each for each in names if each >= cursor.topic_name):
        if not room:
            next_cursor = ResponseCursor(topic_name=name)
            break
        described = DescribeTopicPartitionsResponseTopic(
            name=name, topic_authorized_operations=ALL_TOPIC_OPERATIONS
        )
        topics.append(described)
        if (topic := image.topics_by_name.get(name)) is None:
            described.error_code = name_error(name) or ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            continue
        first = cursor.partition_index if name == cursor.topic_name else 0
        page = range(first, min(first + room, len(topic.partitions)))
        described.is_internal = name in INTERNAL_TOPICS
        described.topic_id, room = topic.topic_id, room - len(page)
        described.partitions = [
            _describe(index, topic.partitions[index], reachable) for index in page
        ]
        if page.stop < len(topic.partitions):
            next_cursor = ResponseCursor(topic_name=name, partition_index=page.stop)
            break
    return DescribeTopicPartitionsResponse(topics=topics, next_cursor=next_cursor)


def _describe(
    index: int, partition: Partition, reachable: dict[int, Broker]
) -> DescribeTopicPartitionsResponsePartition:
    return DescribeTopicPartitionsResponsePartition(
        partition_index=index,
        leader_id=partition.leader if partition.leader in reachable else NO_LEADER,
        leader_epoch=partition.leader_epoch,
        replica_nodes=partition.replicas,
        isr_nodes=partition.isr,
        eligible_leader_replicas=partition.elr,
        last_known_elr=partition.last_known_elr,
        offline_replicas=[each for each in partition.replicas if each not in reachable],
    )


HANDLER = ApiHandler(API, authorize, handle)
