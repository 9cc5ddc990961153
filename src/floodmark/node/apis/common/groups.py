"""The way from a request to its group, and the rights that group requests share."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from floodmark.coordination.shards import MAX_ID_BYTES
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import Caller
from floodmark.metadata.image import Image
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.authorization import (
    Authorization,
    authorize_each,
    authorize_request,
    combined,
    filter_response,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import ALL_GROUP_OPERATIONS, Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey

Result = TypeVar("Result")

authorize_member = authorize_request(
    lambda rights, request: rights.group(Operation.READ, request.group_id)
)


def _may_subscribe(rights: Rights, request: Any) -> ErrorCode:
    errors = (
        rights.topic(Operation.DESCRIBE, name) for name in request.subscribed_topic_names or ()
    )
    return rights.group(Operation.READ, request.group_id) or next(
        filter(None, errors), ErrorCode.NONE
    )


authorize_subscriber = authorize_request(_may_subscribe)


def authorize_with_assignments(described: Any, *fields: str) -> Authorization:
    """A group is shown only to those who may see every topic in these fields of its members."""

    def hide(rights: Rights, response: Any) -> None:
        def shown(group: Any) -> Any:
            assignments = (getattr(member, name) for member in group.members for name in fields)
            if all(
                rights.sees(topic.topic_name)
                for each in assignments
                for topic in each.topic_partitions
            ):
                return group
            return described(
                group_id=group.group_id, error_code=ErrorCode.TOPIC_AUTHORIZATION_FAILED
            )

        response.groups = list(map(shown, response.groups))

    return combined(authorize_descriptions("group_ids", described), filter_response(hide))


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


async def describe_each(
    broker: BrokerContext,
    request: Any,
    described: Callable[..., Result],
    read: Callable[[GroupShard, str], Any],
) -> list[Result]:
    async def one(group_id: str) -> Any:
        try:
            check_group_id(group_id)
            group = await run_on_group(
                broker, group_id, lambda shard: read(shard, group_id), writes=False
            )
        except ApiError as api_error:
            return described(
                group_id=group_id, error_code=api_error.code, error_message=api_error.message
            )
        if request.include_authorized_operations:
            group.authorized_operations = ALL_GROUP_OPERATIONS
        return group

    return [await one(each) for each in limit_duplicates(request.group_ids)]


def named_partitions(
    image: Image, keys: Iterable[PartitionKey], topic: Callable[..., Result]
) -> list[Result]:
    return [
        topic(topic_id=topic_id, topic_name=image.topics[topic_id].name, partitions=indexes)
        for topic_id, indexes in partitions_by_topic(keys).items()
        if topic_id in image.topics
    ]


def partitions_by_topic(keys: Iterable[PartitionKey]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(keys):
        topics.setdefault(topic_id, []).append(index)
    return topics
