"""DeleteTopics. The controller decides, and the reply waits until this broker has dropped them."""

from typing import Any

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import Proceed, authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.delete_topics import (
    API,
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)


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
    broker: BrokerContext, request: DeleteTopicsRequest, _: RequestContext
) -> DeleteTopicsResponse:
    topics = [*request.topics, *(DeleteTopicState(name=name) for name in request.topic_names)]
    newest_form = DeleteTopicsRequest(topics=topics, timeout_ms=request.timeout_ms)
    response = await broker.forwarder.forward(API, newest_form, request.timeout_ms)
    if response is None:
        return DeleteTopicsResponse(
            responses=[
                DeletableTopicResult(
                    name=topic.name, topic_id=topic.topic_id, error_code=ErrorCode.REQUEST_TIMED_OUT
                )
                for topic in topics
            ]
        )
    deleted = [each.topic_id for each in response.responses if not each.error_code]
    await broker.forwarder.until_visible(lambda: broker.image.topics.keys().isdisjoint(deleted))
    return response


HANDLER = ApiHandler(API, authorize, handle)
