"""ConsumerGroupHeartbeat: how a member joins, stays and leaves under the consumer protocol."""

from floodmark.config.node import NodeConfig
from floodmark.coordination.patterns import whole_matcher
from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.consumer.members import AWAY, JOINING
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.migration import upgraded
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import (
    authorize_subscriber,
    caller_of,
    partitions_by_topic,
    run_on_group,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.consumer_group_heartbeat import (
    API,
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    ResponseTopicPartitions,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND


authorize = authorize_subscriber


async def handle(
    broker: BrokerContext, request: ConsumerGroupHeartbeatRequest, context: RequestContext
) -> ConsumerGroupHeartbeatResponse:
    epoch = request.member_epoch
    subscribes = (
        request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None
    )
    # A member that says everything again has lost an answer, and needs to be told everything.
    is_full = (
        request.rebalance_timeout_ms != -1 and subscribes and request.topic_partitions is not None
    )

    def beat(shard: GroupShard) -> ConsumerGroupHeartbeatResponse:
        found = shard.groups.get(request.group_id)
        if epoch != JOINING:
            group = shard.find(request.group_id, ConsumerGroup, NOT_FOUND)
        elif isinstance(found, ClassicGroup) and found.members:
            group = upgraded(found)
        else:
            group = shard.find_or_create(request.group_id, ConsumerGroup, NOT_FOUND)
        if epoch < JOINING:
            group.leave(request.member_id, request.instance_id, epoch)
            return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=epoch)
        member, changed = group.heartbeat(request, caller_of(context))
        if changed or epoch == JOINING:
            shard.watch(group)
        topics = [
            ResponseTopicPartitions(topic_id=topic_id, partitions=indexes)
            for topic_id, indexes in partitions_by_topic(member.partitions).items()
        ]
        return ConsumerGroupHeartbeatResponse(
            member_id=member.member_id,
            member_epoch=member.epoch,
            heartbeat_interval_ms=broker.image.group_config(
                request.group_id
            ).consumer_heartbeat_interval_ms,
            assignment=Assignment(topic_partitions=topics) if changed or is_full else None,
        )

    try:
        if problem := _request_problem(request, context.version, is_full):
            raise ApiError(ErrorCode.INVALID_REQUEST, problem)
        _check_choices(request, broker.config)
        return await run_on_group(broker, request.group_id, beat, writes=True)
    except ApiError as api_error:
        return ConsumerGroupHeartbeatResponse(
            error_code=api_error.code, error_message=api_error.message
        )


def _request_problem(
    request: ConsumerGroupHeartbeatRequest, version: int, is_full: bool
) -> str | None:
    epoch = request.member_epoch
    needed_member_id = request.member_id if version or epoch != JOINING else None
    texts = {
        "group id": request.group_id,
        "member id": needed_member_id,
        "instance id": request.instance_id,
        "rack": request.rack_id,
    }
    for name, text in texts.items():
        if text is not None and not text.strip():
            return f"The {name} cannot be empty."
    if epoch == JOINING and (not is_full or request.topic_partitions):
        return "A member joins with a rebalance timeout, a subscription and no partitions."
    if epoch < AWAY or (epoch == AWAY and request.instance_id is None):
        return f"The member epoch cannot be {epoch}."
    return None


def _check_choices(request: ConsumerGroupHeartbeatRequest, config: NodeConfig) -> None:
    if request.server_assignor not in (None, *config.group_consumer_assignors):
        message = f"The assignor must be {' or '.join(config.group_consumer_assignors)}."
        raise ApiError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)
    if request.subscribed_topic_regex:
        whole_matcher(request.subscribed_topic_regex)


HANDLER = ApiHandler(API, authorize, handle)
