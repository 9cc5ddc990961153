"""ShareGroupDescribe: a share group's members, and their partitions."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.group import ShareGroup, ShareMember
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
from floodmark.protocol.messages.share_group_describe import (
    API,
    Assignment,
    DescribedGroup,
    Member,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
    TopicPartitions,
)

authorize = authorize_with_assignments(DescribedGroup, "assignment")


async def handle(
    broker: BrokerContext, request: ShareGroupDescribeRequest, _: RequestContext
) -> ShareGroupDescribeResponse:
    def read(shard: GroupShard, group_id: str) -> DescribedGroup:
        group = shard.find(group_id, ShareGroup, ErrorCode.GROUP_ID_NOT_FOUND)
        return DescribedGroup(
            group_id=group_id,
            group_state=group.state,
            group_epoch=group.epoch,
            assignment_epoch=group.epoch,
            assignor_name="simple",
            members=[_describe_member(broker.image, each) for each in group.members.values()],
        )

    return ShareGroupDescribeResponse(
        groups=await describe_each(broker, request, DescribedGroup, read)
    )


def _describe_member(image: Image, member: ShareMember) -> Member:
    return Member(
        member_id=member.member_id,
        rack_id=member.rack_id,
        member_epoch=member.epoch,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=member.topics,
        assignment=Assignment(
            topic_partitions=named_partitions(image, member.assigned, TopicPartitions)
        ),
    )


HANDLER = ApiHandler(API, authorize, handle)
