"""JoinGroup: a classic member joins, and waits until the next generation has formed."""

import asyncio

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.classic_members import ClassicMembers
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, caller_of, check_group_id
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.join_group import API, JoinGroupRequest, JoinGroupResponse

UNKNOWN = ErrorCode.UNKNOWN_MEMBER_ID
NO_COORDINATOR = (ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
FIRST_VERSION_WITH_NULL_PROTOCOL = 7

authorize = authorize_member


async def handle(
    broker: BrokerContext, request: JoinGroupRequest, context: RequestContext
) -> JoinGroupResponse:
    config = broker.config
    reply: asyncio.Future[JoinGroupResponse] = asyncio.get_running_loop().create_future()
    try:
        check_group_id(request.group_id)
        if (
            not config.group_min_session_timeout_ms
            <= request.session_timeout_ms
            <= config.group_max_session_timeout_ms
        ):
            raise ApiError(ErrorCode.INVALID_SESSION_TIMEOUT)
        shard = await broker.groups.of(request.group_id)
        shard.check_writable()
        if request.member_id and request.group_id not in shard.groups:
            raise ApiError(UNKNOWN)
        group = shard.groups.get(request.group_id)
        if isinstance(group, ConsumerGroup) and group.members:
            ClassicMembers(group).join(request, caller_of(context), reply)
        else:
            group = shard.find_or_create(
                request.group_id, ClassicGroup, ErrorCode.INCONSISTENT_GROUP_PROTOCOL
            )
            group.join(request, caller_of(context), reply)
        shard.watch(group)
        response = await reply
        await shard.committed()
    except ApiError as api_error:
        member_id = "" if api_error.code in NO_COORDINATOR else request.member_id
        response = JoinGroupResponse(error_code=api_error.code, member_id=member_id)
    if response.error_code:
        response.protocol_name = None if context.version >= FIRST_VERSION_WITH_NULL_PROTOCOL else ""
    return response


HANDLER = ApiHandler(API, authorize, handle)
