"""AddRaftVoter. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.add_raft_voter import (
    API,
    AddRaftVoterRequest,
    AddRaftVoterResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    broker: BrokerContext, request: AddRaftVoterRequest, _: RequestContext
) -> AddRaftVoterResponse:
    response = await broker.forwarder.forward(API, request, request.timeout_ms)
    return response or AddRaftVoterResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
