"""ListPartitionReassignments. The controller answers."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.list_partition_reassignments import (
    API,
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    context: Context, request: ListPartitionReassignmentsRequest, _: Exchange
) -> ListPartitionReassignmentsResponse:
    response = await context.forwarder.forward(API, request, request.timeout_ms)
    return response or ListPartitionReassignmentsResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
