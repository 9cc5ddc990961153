"""UnregisterBroker. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.unregister_broker import (
    API,
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    broker: BrokerContext, request: UnregisterBrokerRequest, _: RequestContext
) -> UnregisterBrokerResponse:
    response = await broker.forwarder.change(API, request)
    return response or UnregisterBrokerResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
