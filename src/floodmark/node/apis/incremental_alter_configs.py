"""IncrementalAlterConfigs. The controller decides."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.configs import authorize_resources, timed_out_results
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.incremental_alter_configs import (
    API,
    AlterConfigsResourceResponse,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)

authorize = authorize_resources(Operation.ALTER_CONFIGS, "responses", AlterConfigsResourceResponse)


async def handle(
    context: Context, request: IncrementalAlterConfigsRequest, _: Exchange
) -> IncrementalAlterConfigsResponse:
    response = await context.forwarder.change(API, request)
    return response or IncrementalAlterConfigsResponse(
        responses=timed_out_results(AlterConfigsResourceResponse, request)
    )


HANDLER = ApiHandler(API, authorize, handle)
