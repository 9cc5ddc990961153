"""LeaveGroup: members leave, or an operator removes them."""

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id, run_on_group
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.leave_group import (
    API,
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberResponse,
)

UNKNOWN = ErrorCode.UNKNOWN_MEMBER_ID
FIRST_BATCHED_VERSION = 3

authorize = authorize_member


async def handle(
    context: Context, request: LeaveGroupRequest, exchange: Exchange
) -> LeaveGroupResponse:
    batched = exchange.version >= FIRST_BATCHED_VERSION
    identities = [(each.member_id, each.group_instance_id) for each in request.members]
    identities = identities if batched else [(request.member_id, None)]

    def remove(shard: GroupShard) -> list[ErrorCode]:
        group = shard.groups.get(request.group_id)
        if not isinstance(group, ClassicGroup | ConsumerGroup):
            return [UNKNOWN] * len(identities)
        errors = (
            group.leave(identities) if isinstance(group, ClassicGroup) else group.evict(identities)
        )
        shard.watch(group)
        return errors

    try:
        check_group_id(request.group_id)
        errors = await run_on_group(context, request.group_id, remove, writes=True)
    except Refusal as refusal:
        return LeaveGroupResponse(error_code=refusal.code)
    return LeaveGroupResponse(
        error_code=ErrorCode.NONE if batched else errors[0],
        members=[
            MemberResponse(member_id=member_id, group_instance_id=instance_id, error_code=error)
            for (member_id, instance_id), error in zip(identities, errors, strict=True)
        ],
    )


HANDLER = ApiHandler(API, authorize, handle)
