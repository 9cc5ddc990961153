"""DescribeGroups, ListGroups, DeleteGroups and OffsetDelete."""

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import CONSUMER_PROTOCOL, EMPTY, STABLE, Group
from floodmark.groups.offsets import Place
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.groups.access import check_id, run
from floodmark.node.handlers.repeats import few_repeats
from floodmark.protocol.acls import ALL_GROUP_OPERATIONS
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.delete_groups import (
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from floodmark.protocol.messages.describe_groups import (
    DescribedGroup,
    DescribedGroupMember,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from floodmark.protocol.messages.list_groups import (
    ListedGroup,
    ListGroupsRequest,
    ListGroupsResponse,
)
from floodmark.protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND
FIRST_VERSION_WITH_NOT_FOUND = 6


async def describe(
    context: Context, request: DescribeGroupsRequest, exchange: Exchange
) -> DescribeGroupsResponse:
    async def one(group_id: str) -> DescribedGroup:
        try:
            described = await run(
                context,
                group_id,
                lambda shard: _describe(shard.find(group_id, ClassicGroup, NOT_FOUND)),
                writes=False,
            )
        except Refusal as refusal:
            described = DescribedGroup(
                group_id=group_id, error_code=refusal.code, error_message=refusal.message
            )
            if refusal.code == NOT_FOUND:
                described.group_state = "Dead"
                if exchange.version < FIRST_VERSION_WITH_NOT_FOUND:
                    described.error_code = ErrorCode.NONE
        if request.include_authorized_operations and not described.error_code:
            described.authorized_operations = ALL_GROUP_OPERATIONS
        return described

    return DescribeGroupsResponse(groups=[await one(each) for each in few_repeats(request.groups)])


def _describe(group: ClassicGroup) -> DescribedGroup:
    stable, profiles = group.state == STABLE, [each.profile for each in group.members.values()]
    protocol = (group.protocol or "") if stable else ""
    return DescribedGroup(
        group_id=group.group_id,
        group_state=group.state,
        protocol_type=group.protocol_type,
        protocol_data=protocol,
        members=[
            DescribedGroupMember(
                member_id=each.member_id,
                group_instance_id=each.instance_id,
                client_id=each.client_id,
                client_host=each.client_host,
                member_metadata=each.protocols[protocol] if stable else b"",
                member_assignment=each.assignment,
            )
            for each in profiles
        ],
    )


async def list_all(context: Context, request: ListGroupsRequest, _: Exchange) -> ListGroupsResponse:
    states = {each.strip().lower() for each in request.states_filter}
    kinds = {each.lower() for each in request.types_filter}
    try:
        shards = await context.groups.all()
    except Refusal:
        return ListGroupsResponse(error_code=ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    return ListGroupsResponse(
        groups=[
            ListedGroup(
                group_id=group.group_id,
                protocol_type=group.protocol_type,
                group_state=group.state,
                group_type=group.kind,
            )
            for shard in shards
            for group in shard.groups.values()
            if (not states or group.state.lower() in states) and (not kinds or group.kind in kinds)
        ]
    )


async def delete(
    context: Context, request: DeleteGroupsRequest, _: Exchange
) -> DeleteGroupsResponse:
    async def one(group_id: str) -> DeletableGroupResult:
        def remove(shard: GroupShard) -> None:
            if (group := shard.find(group_id, Group, NOT_FOUND)).state != EMPTY:
                raise Refusal(ErrorCode.NON_EMPTY_GROUP)
            shard.delete_group(group)

        try:
            await run(context, group_id, remove, writes=True)
        except Refusal as refusal:
            return DeletableGroupResult(group_id=group_id, error_code=refusal.code)
        return DeletableGroupResult(group_id=group_id)

    return DeleteGroupsResponse(
        results=[await one(each) for each in dict.fromkeys(request.groups_names)]
    )


async def delete_offsets(
    context: Context, request: OffsetDeleteRequest, _: Exchange
) -> OffsetDeleteResponse:
    def remove(shard: GroupShard) -> dict[Place, ErrorCode]:
        group, errors = shard.find(request.group_id, Group, NOT_FOUND), {}
        if group.state != EMPTY and group.protocol_type != CONSUMER_PROTOCOL:
            raise Refusal(ErrorCode.NON_EMPTY_GROUP)
        subscribed = group.subscribed_topics()
        for topic in request.topics:
            known = context.image.topics_by_name.get(topic.name)
            for each in topic.partitions:
                error = ErrorCode.NONE
                if known is None or not 0 <= each.partition_index < len(known.partitions):
                    error = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                elif subscribed is None or topic.name in subscribed:
                    error = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
                errors[Place(topic.name, each.partition_index)] = error
        shard.delete_offsets(
            request.group_id, [place for place, error in errors.items() if not error]
        )
        return errors

    try:
        check_id(request.group_id)
        errors = await run(context, request.group_id, remove, writes=True)
    except Refusal as refusal:
        return OffsetDeleteResponse(error_code=refusal.code)
    return OffsetDeleteResponse(
        topics=[
            OffsetDeleteResponseTopic(
                name=topic.name,
                partitions=[
                    OffsetDeleteResponsePartition(
                        partition_index=each.partition_index,
                        error_code=errors[Place(topic.name, each.partition_index)],
                    )
                    for each in topic.partitions
                ],
            )
            for topic in request.topics
        ]
    )
