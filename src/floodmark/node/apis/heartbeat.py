"""Heartbeat: a classic member shows that it is alive, and learns of a rebalance."""

from floodmark.groups.migration import downgraded
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.heartbeat import API, HeartbeatRequest, HeartbeatResponse

authorize = authorize_member


async def handle(
    broker: BrokerContext, request: HeartbeatRequest, _: RequestContext
) -> HeartbeatResponse:
    try:
        check_group_id(request.group_id)
        shard = await broker.groups.of(request.group_id)
        error = shard.for_classic_member(request.group_id).heartbeat(
            request.member_id, request.group_instance_id, request.generation_id
        )
        group = shard.groups[request.group_id]
        shard.watch(downgraded(group) or group)
    except ApiError as api_error:
        # A member need not rejoin for a coordinator that is about to know it.
        loading = api_error.code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        error = ErrorCode.NONE if loading else api_error.code
    return HeartbeatResponse(error_code=error)


HANDLER = ApiHandler(API, authorize, handle)
