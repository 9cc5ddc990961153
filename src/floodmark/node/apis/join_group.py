"""JoinGroup: a classic member joins, and waits until the next generation has formed."""

import asyncio

from floodmark.groups.classic.group import ClassicGroup
from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, caller_of, check_group_id
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.join_group import API, JoinGroupRequest, JoinGroupResponse

UNKNOWN = ErrorCode.UNKNOWN_MEMBER_ID
NO_COORDINATOR = (ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
FIRST_VERSION_WITH_NULL_PROTOCOL = 7

authorize = authorize_member


async def handle(
    context: Context, request: JoinGroupRequest, exchange: Exchange
) -> JoinGroupResponse:
    config = context.config
    reply: asyncio.Future[JoinGroupResponse] = asyncio.get_running_loop().create_future()
    try:
        check_group_id(request.group_id)
        if (
            not config.group_min_session_timeout_ms
            <= request.session_timeout_ms
            <= config.group_max_session_timeout_ms
        ):
            raise Refusal(ErrorCode.INVALID_SESSION_TIMEOUT)
        shard = await context.groups.of(request.group_id)
        shard.check_writable()
        if request.member_id and request.group_id not in shard.groups:
            raise Refusal(UNKNOWN)
        group = shard.for_newcomer(
            request.group_id, ClassicGroup, ErrorCode.INCONSISTENT_GROUP_PROTOCOL
        )
        group.join(request, caller_of(exchange), reply)
        shard.watch(group)
        response = await reply
        await shard.committed()
    except Refusal as refusal:
        member_id = "" if refusal.code in NO_COORDINATOR else request.member_id
        response = JoinGroupResponse(error_code=refusal.code, member_id=member_id)
    if response.error_code:
        response.protocol_name = (
            None if exchange.version >= FIRST_VERSION_WITH_NULL_PROTOCOL else ""
        )
    return response


HANDLER = ApiHandler(API, authorize, handle)
