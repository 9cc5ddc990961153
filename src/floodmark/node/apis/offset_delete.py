"""OffsetDelete: removes a group's offsets in topics that it does not subscribe to."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import CONSUMER_PROTOCOL, EMPTY, Group
from floodmark.groups.offsets import TopicPartition
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import check_group_id, run_on_group
from floodmark.node.apis.common.offsets import topic_error
from floodmark.node.authorization import authorize_each, authorize_request, combined
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.offset_delete import (
    API,
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND

authorize = combined(
    authorize_request(lambda rights, request: rights.group(Operation.DELETE, request.group_id)),
    authorize_each(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.READ, topic.name),
        topic_error(OffsetDeleteResponseTopic, OffsetDeleteResponsePartition),
    ),
)


async def handle(
    broker: BrokerContext, request: OffsetDeleteRequest, _: RequestContext
) -> OffsetDeleteResponse:
    def remove(shard: GroupShard) -> dict[TopicPartition, ErrorCode]:
        group, errors = shard.find(request.group_id, Group, NOT_FOUND), {}
        if group.state != EMPTY and group.protocol_type != CONSUMER_PROTOCOL:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP)
        subscribed = group.subscribed_topics()
        for topic in request.topics:
            known = broker.image.topics_by_name.get(topic.name)
            for each in topic.partitions:
                error = ErrorCode.NONE
                if known is None or not 0 <= each.partition_index < len(known.partitions):
                    error = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                elif subscribed is None or topic.name in subscribed:
                    error = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
                errors[TopicPartition(topic.name, each.partition_index)] = error
        shard.delete_offsets(
            request.group_id,
            [topic_partition for topic_partition, error in errors.items() if not error],
        )
        return errors

    try:
        check_group_id(request.group_id)
        errors = await run_on_group(broker, request.group_id, remove, writes=True)
    except ApiError as api_error:
        return OffsetDeleteResponse(error_code=api_error.code)
    return OffsetDeleteResponse(
        topics=[
            OffsetDeleteResponseTopic(
                name=topic.name,
                partitions=[
                    OffsetDeleteResponsePartition(
                        partition_index=each.partition_index,
                        error_code=errors[TopicPartition(topic.name, each.partition_index)],
                    )
                    for each in topic.partitions
                ],
            )
            for topic in request.topics
        ]
    )


HANDLER = ApiHandler(API, authorize, handle)
