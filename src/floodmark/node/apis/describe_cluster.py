"""DescribeCluster: its id and its brokers."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.metadata import forwarding_broker, reachable_brokers
from floodmark.node.authorization import filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import ALL_CLUSTER_OPERATIONS, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_cluster import (
    API,
    DescribeClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
)

BROKERS = 1
CONTROLLERS = 2


def _narrow_operations(rights: Rights, response: DescribeClusterResponse) -> None:
    offered = response.cluster_authorized_operations
    response.cluster_authorized_operations = rights.narrowed(offered, Resource.CLUSTER)


authorize = filter_response(_narrow_operations)


async def handle(
    broker: BrokerContext, request: DescribeClusterRequest, context: RequestContext
) -> DescribeClusterResponse:
    if request.endpoint_type == CONTROLLERS:
        return DescribeClusterResponse(error_code=ErrorCode.MISMATCHED_ENDPOINT_TYPE)
    if request.endpoint_type != BROKERS:
        return DescribeClusterResponse(error_code=ErrorCode.UNSUPPORTED_ENDPOINT_TYPE)
    image, listener = broker.image, context.listener_name
    response = DescribeClusterResponse(
        cluster_id=image.cluster_id or "",
        controller_id=forwarding_broker(broker, reachable_brokers(image, listener)),
        brokers=[
            DescribeClusterBroker(
                broker_id=broker_id,
                host=registration.endpoints[listener].host,
                port=registration.endpoints[listener].port,
                rack=registration.rack,
                is_fenced=registration.fenced,
            )
            for broker_id, registration in sorted(image.brokers.items())
            if listener in registration.endpoints
            and (request.include_fenced_brokers or not registration.fenced)
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS
    return response


HANDLER = ApiHandler(API, authorize, handle)
