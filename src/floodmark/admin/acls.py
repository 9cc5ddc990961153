"""Listing, adding and removing ACLs."""

from collections.abc import Sequence
from typing import Any

from floodmark.admin.topics import CHANGE_TIMEOUT
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.protocol.acls import Acl, AclFilter, Operation, Pattern, Permission, Resource
from floodmark.protocol.messages import create_acls, delete_acls, describe_acls


async def list_acls(connections: Connections, chosen: AclFilter) -> list[Acl]:
    request = describe_acls.DescribeAclsRequest(**_fields(chosen))
    reply = await connections.request_anywhere(describe_acls.API, request, REQUEST_TIMEOUT)
    check_reply("list the ACLs", reply.error_code, reply.error_message)
    return sorted(
        Acl(
            Resource(resource.resource_type),
            resource.resource_name,
            Pattern(resource.pattern_type),
            each.principal,
            each.host,
            Operation(each.operation),
            Permission(each.permission_type),
        )
        for resource in reply.resources
        for each in resource.acls
    )


async def add_acls(connections: Connections, acls: Sequence[Acl]) -> None:
    creations = [
        create_acls.AclCreation(
            resource_type=each.resource,
            resource_name=each.name,
            resource_pattern_type=each.pattern,
            principal=each.principal,
            host=each.host,
            operation=each.operation,
            permission_type=each.permission,
        )
        for each in acls
    ]
    request = create_acls.CreateAclsRequest(creations=creations)
    for each in (
        await connections.request_anywhere(create_acls.API, request, CHANGE_TIMEOUT)
    ).results:
        check_reply("add an ACL", each.error_code, each.error_message)


async def remove_acls(connections: Connections, acls: Sequence[Acl]) -> None:
    filters = [delete_acls.DeleteAclsFilter(**_fields(each)) for each in acls]
    request = delete_acls.DeleteAclsRequest(filters=filters)
    reply = await connections.request_anywhere(delete_acls.API, request, CHANGE_TIMEOUT)
    for each in reply.filter_results:
        check_reply("remove an ACL", each.error_code, each.error_message)


def _fields(chosen: Acl | AclFilter) -> dict[str, Any]:
    return {
        "resource_type_filter": chosen.resource,
        "resource_name_filter": chosen.name,
        "pattern_type_filter": chosen.pattern,
        "principal_filter": chosen.principal,
        "host_filter": chosen.host,
        "operation": chosen.operation,
        "permission_type": chosen.permission,
    }
