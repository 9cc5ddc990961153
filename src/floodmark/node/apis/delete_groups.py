"""DeleteGroups: removes empty groups, and their offsets."""

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import EMPTY, Group
from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import run_on_group
from floodmark.node.authorization import authorize_each
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode, Refusal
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
    context: Context, request: DeleteGroupsRequest, _: Exchange
) -> DeleteGroupsResponse:
    async def one(group_id: str) -> DeletableGroupResult:
        def remove(shard: GroupShard) -> None:
            if (group := shard.find(group_id, Group, NOT_FOUND)).state != EMPTY:
                raise Refusal(ErrorCode.NON_EMPTY_GROUP)
            shard.delete_group(group)

        try:
            await run_on_group(context, group_id, remove, writes=True)
        except Refusal as refusal:
            return DeletableGroupResult(group_id=group_id, error_code=refusal.code)
        return DeletableGroupResult(group_id=group_id)

    return DeleteGroupsResponse(
        results=[await one(each) for each in dict.fromkeys(request.groups_names)]
    )


HANDLER = ApiHandler(API, authorize, handle)
