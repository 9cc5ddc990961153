"""ListConfigResources: the topics, groups and brokers that have settings."""

from floodmark.config.describe import ResourceType
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.list_config_resources import (
    API,
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)

TYPES_WITHOUT_RESOURCES = (8, 16)
"""Broker loggers and client metrics."""

authorize = authorize_cluster(Operation.DESCRIBE_CONFIGS)


async def handle(
    broker: BrokerContext, request: ListConfigResourcesRequest, context: RequestContext
) -> ListConfigResourcesResponse:
    names: dict[int, list[str]] = {each: [] for each in TYPES_WITHOUT_RESOURCES}
    names[ResourceType.TOPIC] = list(broker.image.topics_by_name)
    names[ResourceType.GROUP] = list(broker.image.group_settings)
    names[ResourceType.BROKER] = [str(each) for each in sorted(broker.image.active_brokers())]
    # Version 0 asks for client metrics alone.
    types = dict.fromkeys(request.resource_types or names) if context.version else {}
    if not types.keys() <= names.keys():
        return ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(resource_type=each, resource_name=name)
            for each in types
            for name in names[each]
        ]
    )


HANDLER = ApiHandler(API, authorize, handle)
