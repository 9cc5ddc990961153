"""ConsumerGroupDescribe: members and assignments under the consumer protocol."""

from collections.abc import Iterable

from floodmark.groups.consumer import members
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.metadata.image import Image
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.groups import (
    authorize_descriptions,
    check_group_id,
    partitions_by_topic,
    run_on_group,
)
from floodmark.node.authorization import combined, filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import ALL_GROUP_OPERATIONS
from floodmark.protocol.errors import ApiError, ErrorCode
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
CONSUMER_MEMBER = 1


def _hide_assignments(rights: Rights, response: ConsumerGroupDescribeResponse) -> None:
    def shown(
        group: DescribedGroup,
    ) -> DescribedGroup:
        assignments = (
            each
            for member in group.members
            for each in (member.assignment, member.target_assignment)
            if each
        )
        if all(
            rights.sees(topic.topic_name) for each in assignments for topic in each.topic_partitions
        ):
            return group
        return DescribedGroup(
            group_id=group.group_id, error_code=ErrorCode.TOPIC_AUTHORIZATION_FAILED
        )

    response.groups = list(map(shown, response.groups))


authorize = combined(
    authorize_descriptions("group_ids", DescribedGroup), filter_response(_hide_assignments)
)


async def handle(
    broker: BrokerContext, request: ConsumerGroupDescribeRequest, _: RequestContext
) -> ConsumerGroupDescribeResponse:
    async def one(group_id: str) -> DescribedGroup:
        def read(shard: GroupShard) -> DescribedGroup:
            group = shard.find(group_id, ConsumerGroup, NOT_FOUND)
            return DescribedGroup(
                group_id=group_id,
                group_state=group.state,
                group_epoch=group.epoch,
                assignment_epoch=group.epoch,
                assignor_name=group.assignor,
                members=[_describe_member(broker.image, each) for each in group.members.values()],
            )

        try:
            check_group_id(group_id)
            described = await run_on_group(broker, group_id, read, writes=False)
        except ApiError as api_error:
            return DescribedGroup(
                group_id=group_id, error_code=api_error.code, error_message=api_error.message
            )
        if request.include_authorized_operations:
            described.authorized_operations = ALL_GROUP_OPERATIONS
        return described

    return ConsumerGroupDescribeResponse(
        groups=[await one(each) for each in limit_duplicates(request.group_ids)]
    )


def _describe_member(image: Image, member: members.Member) -> Member:
    def assignment(keys: Iterable[PartitionKey]) -> Assignment:
        return Assignment(
            topic_partitions=[
                TopicPartitions(
                    topic_id=topic_id, topic_name=image.topics[topic_id].name, partitions=indexes
                )
                for topic_id, indexes in partitions_by_topic(keys).items()
                if topic_id in image.topics
            ]
        )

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
        member_type=CONSUMER_MEMBER,
    )


HANDLER = ApiHandler(API, authorize, handle)
