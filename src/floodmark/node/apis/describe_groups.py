"""DescribeGroups: the state and members of classic groups."""

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.group import STABLE
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.groups import authorize_descriptions, run_on_group
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import ALL_GROUP_OPERATIONS
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.describe_groups import (
    API,
    DescribedGroup,
    DescribedGroupMember,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND
FIRST_VERSION_WITH_NOT_FOUND = 6

authorize = authorize_descriptions("groups", DescribedGroup)


async def handle(
    broker: BrokerContext, request: DescribeGroupsRequest, context: RequestContext
) -> DescribeGroupsResponse:
    async def one(group_id: str) -> DescribedGroup:
        try:
            described = await run_on_group(
                broker,
                group_id,
                lambda shard: _describe(shard.find(group_id, ClassicGroup, NOT_FOUND)),
                writes=False,
            )
        except ApiError as api_error:
            described = DescribedGroup(
                group_id=group_id, error_code=api_error.code, error_message=api_error.message
            )
            if api_error.code == NOT_FOUND:
                described.group_state = "Dead"
                if context.version < FIRST_VERSION_WITH_NOT_FOUND:
                    described.error_code = ErrorCode.NONE
        if request.include_authorized_operations and not described.error_code:
            described.authorized_operations = ALL_GROUP_OPERATIONS
        return described

    return DescribeGroupsResponse(
        groups=[await one(each) for each in limit_duplicates(request.groups)]
    )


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


HANDLER = ApiHandler(API, authorize, handle)
