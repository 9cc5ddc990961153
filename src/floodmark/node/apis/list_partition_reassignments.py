"""ListPartitionReassignments. The controller answers."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.list_partition_reassignments import (
    API,
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    broker: BrokerContext, request: ListPartitionReassignmentsRequest, _: RequestContext
) -> ListPartitionReassignmentsResponse:
    response = await broker.forwarder.forward(API, request, request.timeout_ms)
    return response or ListPartitionReassignmentsResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
