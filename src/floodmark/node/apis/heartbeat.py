"""Heartbeat: a classic member shows that it is alive, and learns of a rebalance."""

from floodmark.groups.classic.group import ClassicGroup
from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.heartbeat import API, HeartbeatRequest, HeartbeatResponse

UNKNOWN = ErrorCode.UNKNOWN_MEMBER_ID

authorize = authorize_member


async def handle(context: Context, request: HeartbeatRequest, _: Exchange) -> HeartbeatResponse:
    try:
        check_group_id(request.group_id)
        group = (await context.groups.of(request.group_id)).find(
            request.group_id, ClassicGroup, UNKNOWN
        )
        error = group.heartbeat(request.member_id, request.group_instance_id, request.generation_id)
    except Refusal as refusal:
        # A member need not rejoin for a coordinator that is about to know it.
        loading = refusal.code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        error = ErrorCode.NONE if loading else refusal.code
    return HeartbeatResponse(error_code=error)


HANDLER = ApiHandler(API, authorize, handle)
