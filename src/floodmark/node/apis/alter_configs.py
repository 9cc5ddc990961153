"""AlterConfigs. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.configs import authorize_resources, timed_out_results
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.alter_configs import (
    API,
    AlterConfigsRequest,
    AlterConfigsResourceResponse,
    AlterConfigsResponse,
)

authorize = authorize_resources(Operation.ALTER_CONFIGS, "responses", AlterConfigsResourceResponse)


async def handle(
    broker: BrokerContext, request: AlterConfigsRequest, _: RequestContext
) -> AlterConfigsResponse:
    response = await broker.forwarder.change(API, request)
    return response or AlterConfigsResponse(
        responses=timed_out_results(AlterConfigsResourceResponse, request)
    )


HANDLER = ApiHandler(API, authorize, handle)
