"""CreatePartitions. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.create_partitions import (
    API,
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopicResult,
)

authorize = authorize_each(
    "topics",
    "results",
    lambda rights, _, topic: rights.topic(Operation.ALTER, topic.name),
    lambda topic, error: CreatePartitionsTopicResult(name=topic.name, error_code=error),
)


def _timed_out(
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse:
    result = CreatePartitionsTopicResult
    return CreatePartitionsResponse(
        results=[result(name=topic.name, **TIMED_OUT) for topic in request.topics]
    )


async def handle(
    broker: BrokerContext, request: CreatePartitionsRequest, _: RequestContext
) -> CreatePartitionsResponse:
    response = await broker.forwarder.change(API, request, request.timeout_ms)
    return response or _timed_out(request)


HANDLER = ApiHandler(API, authorize, handle)
