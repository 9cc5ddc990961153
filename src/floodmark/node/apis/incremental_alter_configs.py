"""IncrementalAlterConfigs. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.configs import authorize_resources, timed_out_results
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.incremental_alter_configs import (
    API,
    AlterConfigsResourceResponse,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)

authorize = authorize_resources(Operation.ALTER_CONFIGS, "responses", AlterConfigsResourceResponse)


async def handle(
    broker: BrokerContext, request: IncrementalAlterConfigsRequest, _: RequestContext
) -> IncrementalAlterConfigsResponse:
    response = await broker.forwarder.change(API, request)
    return response or IncrementalAlterConfigsResponse(
        responses=timed_out_results(AlterConfigsResourceResponse, request)
    )


HANDLER = ApiHandler(API, authorize, handle)
