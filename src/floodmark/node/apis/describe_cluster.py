"""DescribeCluster: its id and its brokers."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.metadata import forwarding_broker, reachable_brokers
from floodmark.node.authorization import filter_response
from floodmark.node.context import Context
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
    context: Context, request: DescribeClusterRequest, exchange: Exchange
) -> DescribeClusterResponse:
    if request.endpoint_type == CONTROLLERS:
        return DescribeClusterResponse(error_code=ErrorCode.MISMATCHED_ENDPOINT_TYPE)
    if request.endpoint_type != BROKERS:
        return DescribeClusterResponse(error_code=ErrorCode.UNSUPPORTED_ENDPOINT_TYPE)
    image, listener = context.image, exchange.listener_name
    response = DescribeClusterResponse(
        cluster_id=image.cluster_id or "",
        controller_id=forwarding_broker(context, reachable_brokers(image, listener)),
        brokers=[
            DescribeClusterBroker(
                broker_id=broker_id,
                host=broker.endpoints[listener].host,
                port=broker.endpoints[listener].port,
                rack=broker.rack,
                is_fenced=broker.fenced,
            )
            for broker_id, broker in sorted(image.brokers.items())
            if listener in broker.endpoints
            and (request.include_fenced_brokers or not broker.fenced)
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS
    return response


HANDLER = ApiHandler(API, authorize, handle)
