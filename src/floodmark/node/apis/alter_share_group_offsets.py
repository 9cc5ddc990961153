"""AlterShareGroupOffsets: moves the start of a share group that has no members."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.group import ShareGroup
from floodmark.metadata.features import require_version
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id, run_on_group
from floodmark.node.authorization import authorize_each, combined
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.alter_share_group_offsets import API
from floodmark.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest as Request,
)
from floodmark.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequestTopic as WantedTopic,
)
from floodmark.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsResponse as Response,
)
from floodmark.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsResponsePartition as Partition,
)
from floodmark.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsResponseTopic as Topic,
)


def _result(topic: WantedTopic, error: ErrorCode) -> Topic:
    partitions = [
        Partition(partition_index=each.partition_index, error_code=error)
        for each in topic.partitions
    ]
    return Topic(topic_name=topic.topic_name, partitions=partitions)


authorize = combined(
    authorize_member,
    authorize_each(
        "topics",
        "responses",
        lambda rights, _, each: rights.topic(Operation.READ, each.topic_name),
        _result,
    ),
)


async def handle(broker: BrokerContext, request: Request, _: RequestContext) -> Response:
    def move(shard: GroupShard) -> Response:
        group = shard.find_or_create(request.group_id, ShareGroup, ErrorCode.GROUP_ID_NOT_FOUND)
        group.check_empty()
        results, starts = [_result(each, ErrorCode.NONE) for each in request.topics], {}
        for topic, result in zip(request.topics, results, strict=True):
            if known := broker.image.topics_by_name.get(topic.topic_name):
                result.topic_id = known.topic_id
            for wanted, answer in zip(topic.partitions, result.partitions, strict=True):
                try:
                    broker.image.find_partition(topic.topic_name, wanted.partition_index)
                    starts[result.topic_id, wanted.partition_index] = wanted.start_offset
                except ApiError as api_error:
                    answer.error_code, answer.error_message = api_error.code, api_error.message
        group.move(starts)
        shard.watch(group)
        return Response(responses=results)

    try:
        require_version(broker.image, 2, "Share groups")
        check_group_id(request.group_id)
        return await run_on_group(broker, request.group_id, move, writes=True)
    except ApiError as api_error:
        return Response(error_code=api_error.code, error_message=api_error.message)


HANDLER = ApiHandler(API, authorize, handle)
