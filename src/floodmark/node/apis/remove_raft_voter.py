"""RemoveRaftVoter. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.remove_raft_voter import (
    API,
    RemoveRaftVoterRequest,
    RemoveRaftVoterResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    broker: BrokerContext, request: RemoveRaftVoterRequest, _: RequestContext
) -> RemoveRaftVoterResponse:
    response = await broker.forwarder.forward(API, request)
    return response or RemoveRaftVoterResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
