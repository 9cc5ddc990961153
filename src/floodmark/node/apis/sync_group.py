"""SyncGroup: a classic member waits for its assignment, which the group's leader brings."""

import asyncio

from floodmark.groups.migration import downgraded
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.sync_group import API, SyncGroupRequest, SyncGroupResponse

FIRST_VERSION_WITH_PROTOCOL = 5

authorize = authorize_member


async def handle(
    broker: BrokerContext, request: SyncGroupRequest, context: RequestContext
) -> SyncGroupResponse:
    reply: asyncio.Future[SyncGroupResponse] = asyncio.get_running_loop().create_future()
    try:
        protocol = (request.protocol_type, request.protocol_name)
        if context.version >= FIRST_VERSION_WITH_PROTOCOL and None in protocol:
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        check_group_id(request.group_id)
        shard = await broker.groups.of(request.group_id)
        shard.for_classic_member(request.group_id).sync(request, reply)
        group = shard.groups[request.group_id]
        shard.watch(downgraded(group) or group)
        response = await reply
        # C1: the next coordinator must know every generation that has an assignment.
        await shard.committed()
    except ApiError as api_error:
        return SyncGroupResponse(error_code=api_error.code)
    return response


HANDLER = ApiHandler(API, authorize, handle)
