"""LeaveGroup: members leave, or an operator removes them."""

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import authorize_member, check_group_id, run_on_group
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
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
    broker: BrokerContext, request: LeaveGroupRequest, context: RequestContext
) -> LeaveGroupResponse:
    batched = context.version >= FIRST_BATCHED_VERSION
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
        errors = await run_on_group(broker, request.group_id, remove, writes=True)
    except ApiError as api_error:
        return LeaveGroupResponse(error_code=api_error.code)
    return LeaveGroupResponse(
        error_code=ErrorCode.NONE if batched else errors[0],
        members=[
            MemberResponse(member_id=member_id, group_instance_id=instance_id, error_code=error)
            for (member_id, instance_id), error in zip(identities, errors, strict=True)
        ],
    )


HANDLER = ApiHandler(API, authorize, handle)
