"""UnregisterBroker. The controller decides."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.unregister_broker import (
    API,
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    context: Context, request: UnregisterBrokerRequest, _: Exchange
) -> UnregisterBrokerResponse:
    response = await context.forwarder.change(API, request)
    return response or UnregisterBrokerResponse(**TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
