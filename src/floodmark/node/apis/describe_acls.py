"""DescribeAcls: the ACLs that match a filter."""

from floodmark.controller.acls import UNKNOWN_NUMBER
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import DISABLED
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import MetadataReader
from floodmark.protocol.acls import AclFilter, Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_acls import (
    API,
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
    DescribeAclsResponse,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    node: MetadataReader, request: DescribeAclsRequest, _: RequestContext
) -> DescribeAclsResponse:
    if not node.config.authorizer_class_name:
        return DescribeAclsResponse(**DISABLED)
    if not (chosen := AclFilter.of(request)).is_valid:
        return DescribeAclsResponse(
            error_code=ErrorCode.INVALID_REQUEST, error_message=UNKNOWN_NUMBER
        )
    found: dict[tuple[int, str, int], list[AclDescription]] = {}
    for each in filter(chosen.takes, node.image.acls):
        found.setdefault((each.resource, each.name, each.pattern), []).append(
            AclDescription(
                principal=each.principal,
                host=each.host,
                operation=each.operation,
                permission_type=each.permission,
            )
        )
    resources = [
        DescribeAclsResource(
            resource_type=resource, resource_name=name, pattern_type=pattern, acls=acls
        )
        for (resource, name, pattern), acls in found.items()
    ]
    return DescribeAclsResponse(error_message=None, resources=resources)


HANDLER = ApiHandler(API, authorize, handle)
