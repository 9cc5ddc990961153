"""ConsumerGroupHeartbeat and ConsumerGroupDescribe."""

from collections.abc import Iterable

from floodmark.config.node import NodeConfig
from floodmark.coordination.patterns import whole_matcher
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.consumer.members import AWAY, JOINING, Member
from floodmark.groups.coordinator import GroupShard
from floodmark.metadata.image import Image
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.groups.access import caller_of, check_id, run
from floodmark.node.handlers.repeats import few_repeats
from floodmark.protocol.acls import ALL_GROUP_OPERATIONS
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import consumer_group_describe as description
from floodmark.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    ResponseTopicPartitions,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND
CONSUMER_MEMBER = 1


async def heartbeat(
    context: Context, request: ConsumerGroupHeartbeatRequest, exchange: Exchange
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
        group = (shard.for_newcomer if epoch == JOINING else shard.find)(
            request.group_id, ConsumerGroup, NOT_FOUND
        )
        if epoch < JOINING:
            group.leave(request.member_id, request.instance_id, epoch)
            return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=epoch)
        member, changed = group.heartbeat(request, caller_of(exchange))
        if changed or epoch == JOINING:
            shard.watch(group)
        topics = [
            ResponseTopicPartitions(topic_id=topic_id, partitions=indexes)
            for topic_id, indexes in _by_topic(member.partitions).items()
        ]
        return ConsumerGroupHeartbeatResponse(
            member_id=member.member_id,
            member_epoch=member.epoch,
            heartbeat_interval_ms=context.config.group_consumer_heartbeat_interval_ms,
            assignment=Assignment(topic_partitions=topics) if changed or is_full else None,
        )

    try:
        if problem := _flaw(request, exchange.version, is_full):
            raise Refusal(ErrorCode.INVALID_REQUEST, problem)
        _check_choices(request, context.config)
        return await run(context, request.group_id, beat, writes=True)
    except Refusal as refusal:
        return ConsumerGroupHeartbeatResponse(
            error_code=refusal.code, error_message=refusal.message
        )


def _flaw(request: ConsumerGroupHeartbeatRequest, version: int, is_full: bool) -> str | None:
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
        raise Refusal(ErrorCode.UNSUPPORTED_ASSIGNOR, message)
    if request.subscribed_topic_regex:
        whole_matcher(request.subscribed_topic_regex)


def _by_topic(keys: Iterable[PartitionKey]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(keys):
        topics.setdefault(topic_id, []).append(index)
    return topics


async def describe(
    context: Context, request: description.ConsumerGroupDescribeRequest, _: Exchange
) -> description.ConsumerGroupDescribeResponse:
    async def one(group_id: str) -> description.DescribedGroup:
        def read(shard: GroupShard) -> description.DescribedGroup:
            group = shard.find(group_id, ConsumerGroup, NOT_FOUND)
            return description.DescribedGroup(
                group_id=group_id,
                group_state=group.state,
                group_epoch=group.epoch,
                assignment_epoch=group.epoch,
                assignor_name=group.assignor,
                members=[_describe_member(context.image, each) for each in group.members.values()],
            )

        try:
            check_id(group_id)
            described = await run(context, group_id, read, writes=False)
        except Refusal as refusal:
            return description.DescribedGroup(
                group_id=group_id, error_code=refusal.code, error_message=refusal.message
            )
        if request.include_authorized_operations:
            described.authorized_operations = ALL_GROUP_OPERATIONS
        return described

    return description.ConsumerGroupDescribeResponse(
        groups=[await one(each) for each in few_repeats(request.group_ids)]
    )


def _describe_member(image: Image, member: Member) -> description.Member:
    def assignment(keys: Iterable[PartitionKey]) -> description.Assignment:
        return description.Assignment(
            topic_partitions=[
                description.TopicPartitions(
                    topic_id=topic_id, topic_name=image.topics[topic_id].name, partitions=indexes
                )
                for topic_id, indexes in _by_topic(keys).items()
                if topic_id in image.topics
            ]
        )

    return description.Member(
        member_id=member.member_id,
        instance_id=member.instance_id,
        rack_id=member.rack_id,
        member_epoch=member.epoch,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=member.topics,
        subscribed_topic_regex=member.pattern,
        assignment=assignment(key for key, _ in member.assigned + member.revoking),
        target_assignment=assignment(member.target),
        member_type=CONSUMER_MEMBER,
    )
