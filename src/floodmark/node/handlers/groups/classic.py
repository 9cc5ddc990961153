"""JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

import asyncio

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.groups.access import caller_of, check_id, run
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from floodmark.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from floodmark.protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberResponse,
)
from floodmark.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse

UNKNOWN = ErrorCode.UNKNOWN_MEMBER_ID
NO_COORDINATOR = (ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
FIRST_VERSION_WITH_NULL_PROTOCOL = 7
FIRST_BATCHED_LEAVE = 3
FIRST_SYNC_WITH_PROTOCOL = 5


async def join(
    context: Context, request: JoinGroupRequest, exchange: Exchange
) -> JoinGroupResponse:
    config = context.config
    reply: asyncio.Future[JoinGroupResponse] = asyncio.get_running_loop().create_future()
    try:
        check_id(request.group_id)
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


async def sync(
    context: Context, request: SyncGroupRequest, exchange: Exchange
) -> SyncGroupResponse:
    reply: asyncio.Future[SyncGroupResponse] = asyncio.get_running_loop().create_future()
    try:
        protocol = (request.protocol_type, request.protocol_name)
        if exchange.version >= FIRST_SYNC_WITH_PROTOCOL and None in protocol:
            raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        check_id(request.group_id)
        shard = await context.groups.of(request.group_id)
        group = shard.find(request.group_id, ClassicGroup, UNKNOWN)
        group.sync(request, reply)
        shard.watch(group)
        response = await reply
        # C1: the next coordinator must know every generation that has an assignment.
        await shard.committed()
    except Refusal as refusal:
        return SyncGroupResponse(error_code=refusal.code)
    return response


async def heartbeat(context: Context, request: HeartbeatRequest, _: Exchange) -> HeartbeatResponse:
    try:
        check_id(request.group_id)
        group = (await context.groups.of(request.group_id)).find(
            request.group_id, ClassicGroup, UNKNOWN
        )
        error = group.heartbeat(request.member_id, request.group_instance_id, request.generation_id)
    except Refusal as refusal:
        # A member need not rejoin for a coordinator that is about to know it.
        loading = refusal.code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        error = ErrorCode.NONE if loading else refusal.code
    return HeartbeatResponse(error_code=error)


async def leave(
    context: Context, request: LeaveGroupRequest, exchange: Exchange
) -> LeaveGroupResponse:
    batched = exchange.version >= FIRST_BATCHED_LEAVE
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
        check_id(request.group_id)
        errors = await run(context, request.group_id, remove, writes=True)
    except Refusal as refusal:
        return LeaveGroupResponse(error_code=refusal.code)
    return LeaveGroupResponse(
        error_code=ErrorCode.NONE if batched else errors[0],
        members=[
            MemberResponse(member_id=member_id, group_instance_id=instance_id, error_code=error)
            for (member_id, instance_id), error in zip(identities, errors, strict=True)
        ],
    )
