"""DeleteTopics."""

from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.delete_topics import (
    API,
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)


async def handle(
    context: Context, request: DeleteTopicsRequest, _: Exchange
) -> DeleteTopicsResponse:
    topics = [*request.topics, *(DeleteTopicState(name=name) for name in request.topic_names)]
    newest_form = DeleteTopicsRequest(topics=topics, timeout_ms=request.timeout_ms)
    response = await context.forwarder.forward(API, newest_form, request.timeout_ms)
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
    await context.forwarder.until_visible(lambda: context.image.topics.keys().isdisjoint(deleted))
    return response
