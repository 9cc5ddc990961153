"""DeleteTopics. The controller decides, and the reply waits until this broker has dropped them."""

from functools import partial
from typing import Any

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.apis.common.mutations import EXCEEDED, within_quota
from floodmark.node.authorization import Proceed, authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.delete_topics import (
    API,
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)

FIRST_VERSION_WITH_QUOTA = 5


async def authorize(rights: Rights, request: DeleteTopicsRequest, proceed: Proceed) -> Any:
    named = (DeleteTopicState(name=name) for name in request.topic_names)
    request.topics, request.topic_names = [*request.topics, *named], ()
    return await _authorize_topics(rights, request, proceed)


_authorize_topics = authorize_each(
    "topics",
    "responses",
    lambda rights, _, topic: rights.topic_or_cluster(
        Operation.DELETE, topic.topic_id if topic.name is None else topic.name
    ),
    lambda topic, error: DeletableTopicResult(
        name=topic.name, topic_id=topic.topic_id, error_code=error
    ),
)


async def handle(
    broker: BrokerContext, request: DeleteTopicsRequest, context: RequestContext
) -> DeleteTopicsResponse:
    topics = [*request.topics, *(DeleteTopicState(name=name) for name in request.topic_names)]

    def failure(why: dict[str, Any]) -> DeleteTopicsResponse:
        results = [
            DeletableTopicResult(name=each.name, topic_id=each.topic_id, **why) for each in topics
        ]
        return DeleteTopicsResponse(responses=results)

    async def change() -> DeleteTopicsResponse:
        newest_form = DeleteTopicsRequest(topics=topics, timeout_ms=request.timeout_ms)
        if (
            response := await broker.forwarder.forward(API, newest_form, request.timeout_ms)
        ) is None:
            return failure(TIMED_OUT)
        deleted = [each.topic_id for each in response.responses if not each.error_code]
        await broker.forwarder.until_visible(lambda: broker.image.topics.keys().isdisjoint(deleted))
        return response

    refusal = partial(failure, EXCEEDED) if context.version >= FIRST_VERSION_WITH_QUOTA else None
    return await within_quota(
        broker, context, (each.name or each.topic_id for each in topics), change, refusal
    )


HANDLER = ApiHandler(API, authorize, handle)
