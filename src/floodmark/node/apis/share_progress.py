"""A private request: a partition's leader loads or stores a share group's progress (C7)."""

from msgspec import json

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.group import NO_FENCE, ShareGroup
from floodmark.groups.share.window import Progress
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import run_on_group
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.private import SHARE_PROGRESS, ShareProgressRequest, ShareProgressResponse

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


async def handle(
    broker: BrokerContext, request: ShareProgressRequest, _: RequestContext
) -> ShareProgressResponse:
    key = request.topic_id, request.partition_index

    def act(shard: GroupShard) -> ShareProgressResponse:
        group = shard.find(request.group_id, ShareGroup, ErrorCode.GROUP_ID_NOT_FOUND)
        if request.fence != NO_FENCE:
            group.save(
                key, request.fence, request.sequence, json.decode(request.progress, type=Progress)
            )
            return ShareProgressResponse()
        # No committed fence can have had this number.
        stored = group.load(key, request.leader_epoch, shard.replica.log.end_offset)
        return ShareProgressResponse(
            fence=stored.fence, progress=json.encode(stored.progress) if stored.progress else b""
        )

    try:
        return await run_on_group(broker, request.group_id, act, writes=True)
    except ApiError as api_error:
        return ShareProgressResponse(error_code=api_error.code)


HANDLER = ApiHandler(SHARE_PROGRESS, authorize, handle)
