"""AlterPartitionReassignments. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.alter_partition_reassignments import (
    API,
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    broker: BrokerContext, request: AlterPartitionReassignmentsRequest, _: RequestContext
) -> AlterPartitionReassignmentsResponse:
    response = await broker.forwarder.change(API, request, request.timeout_ms)
    return response or AlterPartitionReassignmentsResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
