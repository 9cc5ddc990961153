"""AlterPartitionReassignments. The controller decides."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.alter_partition_reassignments import (
    API,
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    context: Context, request: AlterPartitionReassignmentsRequest, _: Exchange
) -> AlterPartitionReassignmentsResponse:
    response = await context.forwarder.change(API, request, request.timeout_ms)
    return response or AlterPartitionReassignmentsResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
