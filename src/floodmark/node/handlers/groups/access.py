"""The way from a request to its group's shard."""

from collections.abc import Callable
from typing import TypeVar

from floodmark.coordination.shards import LONGEST_ID
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import Caller
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal

Result = TypeVar("Result")


def caller_of(exchange: Exchange) -> Caller:
    return Caller(
        exchange.client_id,
        f"/{exchange.client_host}",
        exchange.version,
        exchange.connection.principal,
    )


def check_id(group_id: str, *, may_be_empty: bool = False) -> None:
    if not (group_id or may_be_empty) or len(group_id.encode()) > LONGEST_ID:
        raise Refusal(ErrorCode.INVALID_GROUP_ID)


async def run(
    context: Context, group_id: str, action: Callable[[GroupShard], Result], *, writes: bool
) -> Result:
    """Act on the shard, and return or refuse only once the state behind that is committed."""
    check_id(group_id, may_be_empty=True)
    shard = await context.groups.of(group_id)
    if writes:
        shard.check_writable()
    try:
        return action(shard)
    finally:
        await shard.committed()
