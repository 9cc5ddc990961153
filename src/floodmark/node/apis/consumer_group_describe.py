"""ConsumerGroupDescribe: members and assignments under the consumer protocol."""

from collections.abc import Iterable

from floodmark.groups.consumer import members
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.metadata.image import Image
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import (
    authorize_with_assignments,
    describe_each,
    named_partitions,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.consumer_group_describe import (
    API,
    Assignment,
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedGroup,
    Member,
    TopicPartitions,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND
CLASSIC_MEMBER, CONSUMER_MEMBER = 0, 1


authorize = authorize_with_assignments(DescribedGroup, "assignment", "target_assignment")


async def handle(
    broker: BrokerContext, request: ConsumerGroupDescribeRequest, _: RequestContext
) -> ConsumerGroupDescribeResponse:
    def read(shard: GroupShard, group_id: str) -> DescribedGroup:
        group = shard.find(group_id, ConsumerGroup, NOT_FOUND)
        return DescribedGroup(
            group_id=group_id,
            group_state=group.state,
            group_epoch=group.epoch,
            assignment_epoch=group.epoch,
            assignor_name=group.assignor,
            members=[_describe_member(broker.image, each) for each in group.members.values()],
        )

    return ConsumerGroupDescribeResponse(
        groups=await describe_each(broker, request, DescribedGroup, read)
    )


def _describe_member(image: Image, member: members.Member) -> Member:
    def assignment(keys: Iterable[PartitionKey]) -> Assignment:
        return Assignment(topic_partitions=named_partitions(image, keys, TopicPartitions))

    return Member(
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
        member_type=CLASSIC_MEMBER if member.classic else CONSUMER_MEMBER,
    )


HANDLER = ApiHandler(API, authorize, handle)
