"""AlterConfigs. The controller decides."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.configs import authorize_resources, timed_out_results
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.alter_configs import (
    API,
    AlterConfigsRequest,
    AlterConfigsResourceResponse,
    AlterConfigsResponse,
)

authorize = authorize_resources(Operation.ALTER_CONFIGS, "responses", AlterConfigsResourceResponse)


async def handle(
    context: Context, request: AlterConfigsRequest, _: Exchange
) -> AlterConfigsResponse:
    response = await context.forwarder.change(API, request)
    return response or AlterConfigsResponse(
        responses=timed_out_results(AlterConfigsResourceResponse, request)
    )


HANDLER = ApiHandler(API, authorize, handle)
