"""DeleteGroups: removes empty groups, and their offsets."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import EMPTY, Group
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import run_on_group
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.delete_groups import (
    API,
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)

NOT_FOUND = ErrorCode.GROUP_ID_NOT_FOUND

authorize = authorize_each(
    "groups_names",
    "results",
    lambda rights, _, name: rights.group(Operation.DELETE, name),
    lambda name, error: DeletableGroupResult(group_id=name, error_code=error),
)


async def handle(
    broker: BrokerContext, request: DeleteGroupsRequest, _: RequestContext
) -> DeleteGroupsResponse:
    async def one(group_id: str) -> DeletableGroupResult:
        def remove(shard: GroupShard) -> None:
            if (group := shard.find(group_id, Group, NOT_FOUND)).state != EMPTY:
                raise ApiError(ErrorCode.NON_EMPTY_GROUP)
            shard.delete_group(group)

        try:
            await run_on_group(broker, group_id, remove, writes=True)
        except ApiError as api_error:
            return DeletableGroupResult(group_id=group_id, error_code=api_error.code)
        return DeletableGroupResult(group_id=group_id)

    return DeleteGroupsResponse(
        results=[await one(each) for each in dict.fromkeys(request.groups_names)]
    )


HANDLER = ApiHandler(API, authorize, handle)
