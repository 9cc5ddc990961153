"""CreateAcls. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import DISABLED, may_alter_cluster
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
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


async def handle(
    broker: BrokerContext, request: CreateAclsRequest, _: RequestContext
) -> CreateAclsResponse:
    enabled = broker.config.authorizer_class_name
    if enabled and (response := await broker.forwarder.change(API, request)):
        return response
    result = AclCreationResult(**(TIMED_OUT if enabled else DISABLED))
    return CreateAclsResponse(results=[result] * len(request.creations))


HANDLER = ApiHandler(API, authorize, handle)
