"""DeleteAcls. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import DISABLED, may_alter_cluster
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.messages.delete_acls import (
    API,
    DeleteAclsFilterResult,
    DeleteAclsRequest,
    DeleteAclsResponse,
)

authorize = authorize_each(
    "filters",
    "filter_results",
    may_alter_cluster,
    lambda _, error: DeleteAclsFilterResult(error_code=error, error_message=None),
)


async def handle(
    broker: BrokerContext, request: DeleteAclsRequest, _: RequestContext
) -> DeleteAclsResponse:
    enabled = broker.config.authorizer_class_name
    if enabled and (response := await broker.forwarder.change(API, request)):
        return response
    result = DeleteAclsFilterResult(**(TIMED_OUT if enabled else DISABLED))
    return DeleteAclsResponse(filter_results=[result] * len(request.filters))


HANDLER = ApiHandler(API, authorize, handle)
