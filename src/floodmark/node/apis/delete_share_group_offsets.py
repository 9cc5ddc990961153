"""DeleteShareGroupOffsets: has a share group without members forget some topics."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.group import ShareGroup
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import check_group_id, run_on_group
from floodmark.node.authorization import authorize_each, authorize_request, combined
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.delete_share_group_offsets import API
from floodmark.protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest as Request,
)
from floodmark.protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsResponse as Response,
)
from floodmark.protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsResponseTopic as Topic,
)

authorize = combined(
    authorize_request(lambda rights, request: rights.group(Operation.DELETE, request.group_id)),
    authorize_each(
        "topics",
        "responses",
        lambda rights, _, each: rights.topic(Operation.READ, each.topic_name),
        lambda each, error: Topic(topic_name=each.topic_name, error_code=error),
    ),
)


async def handle(broker: BrokerContext, request: Request, _: RequestContext) -> Response:
    def forget(shard: GroupShard) -> Response:
        group = shard.find(request.group_id, ShareGroup, ErrorCode.GROUP_ID_NOT_FOUND)
        group.check_empty()
        known = {place.topic: each.key[0] for place, each in group.named_partitions().items()}
        names = [each.topic_name for each in request.topics]
        group.forget(known[name] for name in names if name in known)
        return Response(
            responses=[
                Topic(topic_name=name, topic_id=known[name])
                if name in known
                else Topic(topic_name=name, error_code=ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
                for name in names
            ]
        )

    try:
        check_group_id(request.group_id)
        return await run_on_group(broker, request.group_id, forget, writes=True)
    except ApiError as api_error:
        return Response(error_code=api_error.code, error_message=api_error.message)


HANDLER = ApiHandler(API, authorize, handle)
