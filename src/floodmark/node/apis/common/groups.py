"""The way from a request to its group, and the rights that group requests share."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from floodmark.coordination.shards import MAX_ID_BYTES
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import Caller
from floodmark.network.request_context import RequestContext
from floodmark.node.authorization import (
    Authorization,
    authorize_each,
    authorize_request,
    combined,
    filter_response,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey

Result = TypeVar("Result")

authorize_member = authorize_request(
    lambda rights, request: rights.group(Operation.READ, request.group_id)
)


def authorize_descriptions(field: str, described: Any) -> Authorization:
    return combined(
        authorize_each(
            field,
            "groups",
            lambda rights, _, name: rights.group(Operation.DESCRIBE, name),
            lambda name, error: described(group_id=name, error_code=error),
        ),
        filter_response(_narrow_operations),
    )


def _narrow_operations(rights: Rights, response: Any) -> None:
    for each in response.groups:
        each.authorized_operations = rights.narrowed(
            each.authorized_operations, Resource.GROUP, each.group_id
        )


def caller_of(context: RequestContext) -> Caller:
    return Caller(
        context.client_id,
        f"/{context.client_host}",
        context.version,
        context.connection.principal,
    )


def check_group_id(group_id: str, *, may_be_empty: bool = False) -> None:
    if not (group_id or may_be_empty) or len(group_id.encode()) > MAX_ID_BYTES:
        raise ApiError(ErrorCode.INVALID_GROUP_ID)


async def run_on_group(
    broker: BrokerContext, group_id: str, action: Callable[[GroupShard], Result], *, writes: bool
) -> Result:
    """Act on the shard, and return or refuse only once the state behind that is committed."""
    check_group_id(group_id, may_be_empty=True)
    shard = await broker.groups.of(group_id)
    if writes:
        shard.check_writable()
    try:
        return action(shard)
    finally:
        await shard.committed()


def partitions_by_topic(keys: Iterable[PartitionKey]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(keys):
        topics.setdefault(topic_id, []).append(index)
    return topics
