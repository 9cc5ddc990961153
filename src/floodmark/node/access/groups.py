"""The rights to be in a group, to look at it and to delete it."""

from typing import Any

from floodmark.node.access.guards import (
    Guard,
    Needs,
    Proceed,
    both,
    each_of,
    trimmed,
    whole,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.find_coordinator import FIRST_BATCHED_VERSION
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    consumer_group_describe,
    consumer_group_heartbeat,
    delete_groups,
    describe_groups,
    find_coordinator,
    heartbeat,
    join_group,
    leave_group,
    list_groups,
    sync_group,
)

_as_member = whole(lambda rights, request: rights.group(Operation.READ, request.group_id))


def _may_find(
    rights: Rights, request: find_coordinator.FindCoordinatorRequest, key: str
) -> ErrorCode:
    return (rights.transaction if request.key_type == 1 else rights.group)(Operation.DESCRIBE, key)


_find_one = whole(
    lambda rights, request: _may_find(rights, request, request.key), node_id=-1, port=-1
)
_find_each = each_of(
    "coordinator_keys",
    "coordinators",
    _may_find,
    lambda key, error: find_coordinator.Coordinator(key=key, node_id=-1, port=-1, error_code=error),
)


async def _find(
    rights: Rights, request: find_coordinator.FindCoordinatorRequest, proceed: Proceed
) -> Any:
    if rights.exchange.version < FIRST_BATCHED_VERSION:
        return await _find_one(rights, request, proceed)
    if not request.coordinator_keys:
        # The handler would create the coordinators' topic.
        return find_coordinator.FindCoordinatorResponse()
    return await _find_each(rights, request, proceed)


def _may_subscribe(
    rights: Rights, request: consumer_group_heartbeat.ConsumerGroupHeartbeatRequest
) -> ErrorCode:
    errors = (
        rights.topic(Operation.DESCRIBE, name) for name in request.subscribed_topic_names or ()
    )
    return rights.group(Operation.READ, request.group_id) or next(
        filter(None, errors), ErrorCode.NONE
    )


def _describing(field: str, described: Any) -> Guard:
    return both(
        each_of(
            field,
            "groups",
            lambda rights, _, name: rights.group(Operation.DESCRIBE, name),
            lambda name, error: described(group_id=name, error_code=error),
        ),
        trimmed(_narrow),
    )


def _narrow(rights: Rights, response: Any) -> None:
    for each in response.groups:
        each.authorized_operations = rights.narrowed(
            each.authorized_operations, Resource.GROUP, each.group_id
        )


def _hide_assignments(
    rights: Rights, response: consumer_group_describe.ConsumerGroupDescribeResponse
) -> None:
    def shown(
        group: consumer_group_describe.DescribedGroup,
    ) -> consumer_group_describe.DescribedGroup:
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
        return consumer_group_describe.DescribedGroup(
            group_id=group.group_id, error_code=ErrorCode.TOPIC_AUTHORIZATION_FAILED
        )

    response.groups = list(map(shown, response.groups))


def _list(rights: Rights, response: list_groups.ListGroupsResponse) -> None:
    if not rights.has(Operation.DESCRIBE, Resource.CLUSTER):
        response.groups = [
            each
            for each in response.groups
            if rights.has(Operation.DESCRIBE, Resource.GROUP, each.group_id)
        ]


NEEDS: Needs = {
    find_coordinator.API: _find,
    join_group.API: _as_member,
    sync_group.API: _as_member,
    heartbeat.API: _as_member,
    leave_group.API: _as_member,
    consumer_group_heartbeat.API: whole(_may_subscribe),
    describe_groups.API: _describing("groups", describe_groups.DescribedGroup),
    consumer_group_describe.API: both(
        _describing("group_ids", consumer_group_describe.DescribedGroup), trimmed(_hide_assignments)
    ),
    list_groups.API: trimmed(_list),
    delete_groups.API: each_of(
        "groups_names",
        "results",
        lambda rights, _, name: rights.group(Operation.DELETE, name),
        lambda name, error: delete_groups.DeletableGroupResult(group_id=name, error_code=error),
    ),
}
