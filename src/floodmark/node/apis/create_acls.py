"""CreateAcls. The controller decides."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import DISABLED, may_alter_cluster
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_each
from floodmark.node.context import Context
from floodmark.protocol.messages.create_acls import (
    API,
    AclCreationResult,
    CreateAclsRequest,
    CreateAclsResponse,
)

authorize = authorize_each(
    "creations",
    "results",
    may_alter_cluster,
    lambda _, error: AclCreationResult(error_code=error, error_message=None),
)


async def handle(context: Context, request: CreateAclsRequest, _: Exchange) -> CreateAclsResponse:
    enabled = context.config.authorizer_class_name
    if enabled and (response := await context.forwarder.change(API, request)):
        return response
    result = AclCreationResult(**(TIMED_OUT if enabled else DISABLED))
    return CreateAclsResponse(results=[result] * len(request.creations))


HANDLER = ApiHandler(API, authorize, handle)
