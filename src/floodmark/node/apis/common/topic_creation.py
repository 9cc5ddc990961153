"""Has the controller create topics, for CreateTopics and for their creation on first use."""

from floodmark.node.broker_context import BrokerContext
from floodmark.node.forwarding import NO_CONTROLLER
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.create_topics import (
    API,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)

EXISTS_AFTERWARDS = (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS)


async def create_topics(
    broker: BrokerContext, request: CreateTopicsRequest
) -> CreateTopicsResponse:
    config = broker.config
    # Defaults that this broker's file states win over the controller's.
    for topic in request.topics:
        if not topic.assignments:
            if topic.num_partitions == -1 and "num.partitions" in config.given:
                topic.num_partitions = config.num_partitions
            if topic.replication_factor == -1 and "default.replication.factor" in config.given:
                topic.replication_factor = config.default_replication_factor

    response = await broker.forwarder.forward(API, request, request.timeout_ms)
    if response is None:
        return CreateTopicsResponse(
            topics=[
                CreatableTopicResult(
                    name=topic.name,
                    error_code=ErrorCode.REQUEST_TIMED_OUT,
                    error_message=NO_CONTROLLER,
                )
                for topic in request.topics
            ]
        )
    if not request.validate_only:
        names = [each.name for each in response.topics if each.error_code in EXISTS_AFTERWARDS]
        known = broker.image.topics_by_name
        await broker.forwarder.until_visible(lambda: all(name in known for name in names))
    return response
