"""ListGroups: the groups that this broker coordinates."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.list_groups import (
    API,
    ListedGroup,
    ListGroupsRequest,
    ListGroupsResponse,
)


def _hide_groups(rights: Rights, response: ListGroupsResponse) -> None:
    if not rights.has(Operation.DESCRIBE, Resource.CLUSTER):
        response.groups = [
            each
            for each in response.groups
            if rights.has(Operation.DESCRIBE, Resource.GROUP, each.group_id)
        ]


authorize = filter_response(_hide_groups)


async def handle(
    broker: BrokerContext, request: ListGroupsRequest, _: RequestContext
) -> ListGroupsResponse:
    states = {each.strip().lower() for each in request.states_filter}
    kinds = {each.lower() for each in request.types_filter}
    try:
        shards = await broker.groups.all()
    except ApiError:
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


HANDLER = ApiHandler(API, authorize, handle)
