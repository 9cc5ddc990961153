"""ShareGroupHeartbeat: how a member joins, stays in and leaves a share group."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.group import ShareGroup
from floodmark.metadata.features import require_version
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import (
    authorize_subscriber,
    caller_of,
    partitions_by_topic,
    run_on_group,
)
from floodmark.node.apis.common.shares import MAX_MEMBER_ID_LENGTH
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.share_group_heartbeat import (
    API,
    Assignment,
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
    TopicPartitions,
)
from floodmark.protocol.shares import (
    JOINING,
    LEAVING,
)

authorize = authorize_subscriber


async def handle(
    broker: BrokerContext, request: ShareGroupHeartbeatRequest, context: RequestContext
) -> ShareGroupHeartbeatResponse:
    epoch = request.member_epoch

    def beat(shard: GroupShard) -> ShareGroupHeartbeatResponse:
        find = shard.find_or_create if epoch == JOINING else shard.find
        group = find(request.group_id, ShareGroup, ErrorCode.GROUP_ID_NOT_FOUND)
        if epoch == LEAVING:
            group.remove([request.member_id])
            return ShareGroupHeartbeatResponse(member_id=request.member_id, member_epoch=epoch)
        member, is_news = group.heartbeat(request, caller_of(context))
        shard.watch(group)
        topics = [
            TopicPartitions(topic_id=key, partitions=each)
            for key, each in partitions_by_topic(member.assigned).items()
        ]
        return ShareGroupHeartbeatResponse(
            member_id=member.member_id,
            member_epoch=member.epoch,
            heartbeat_interval_ms=broker.image.group_config(
                request.group_id
            ).share_heartbeat_interval_ms,
            assignment=Assignment(topic_partitions=topics) if is_news else None,
        )

    try:
        require_version(broker.image, 2, "Share groups")
        if problem := _request_problem(request):
            raise ApiError(ErrorCode.INVALID_REQUEST, problem)
        return await run_on_group(broker, request.group_id, beat, writes=True)
    except ApiError as api_error:
        return ShareGroupHeartbeatResponse(
            error_code=api_error.code, error_message=api_error.message
        )


def _request_problem(request: ShareGroupHeartbeatRequest) -> str | None:
    for name, text in (
        ("group id", request.group_id),
        ("member id", request.member_id),
        ("rack", request.rack_id),
    ):
        if text is not None and not text.strip():
            return f"The {name} cannot be empty."
    if len(request.member_id) > MAX_MEMBER_ID_LENGTH:
        return f"A member id has at most {MAX_MEMBER_ID_LENGTH} characters."
    if request.member_epoch == JOINING and not request.subscribed_topic_names:
        return "A member joins with a subscription."
    return (
        f"The member epoch cannot be {request.member_epoch}."
        if request.member_epoch < LEAVING
        else None
    )


HANDLER = ApiHandler(API, authorize, handle)
