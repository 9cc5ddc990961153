"""CreatePartitions. The controller decides."""

from functools import partial
from typing import Any

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.apis.common.mutations import EXCEEDED, within_quota
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.create_partitions import (
    API,
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopicResult,
)

FIRST_VERSION_WITH_QUOTA = 3

authorize = authorize_each(
    "topics",
    "results",
    lambda rights, _, topic: rights.topic(Operation.ALTER, topic.name),
    lambda topic, error: CreatePartitionsTopicResult(name=topic.name, error_code=error),
)


async def handle(
    broker: BrokerContext, request: CreatePartitionsRequest, context: RequestContext
) -> CreatePartitionsResponse:
    def failure(why: dict[str, Any]) -> CreatePartitionsResponse:
        return CreatePartitionsResponse(
            results=[CreatePartitionsTopicResult(name=each.name, **why) for each in request.topics]
        )

    async def change() -> CreatePartitionsResponse:
        return await broker.forwarder.change(API, request, request.timeout_ms) or failure(TIMED_OUT)

    refusal = partial(failure, EXCEEDED) if context.version >= FIRST_VERSION_WITH_QUOTA else None
    return await within_quota(
        broker, context, (each.name for each in request.topics), change, refusal
    )


HANDLER = ApiHandler(API, authorize, handle)
