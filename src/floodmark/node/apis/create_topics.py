"""CreateTopics. The controller decides, and the reply waits until this broker knows them."""

from functools import partial

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.mutations import EXCEEDED, within_quota
from floodmark.node.apis.common.topic_creation import create_topics
from floodmark.node.authorization import authorize_each, combined, filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.create_topics import (
    API,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)

FIRST_VERSION_WITH_QUOTA = 6
DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


def _hide_settings(rights: Rights, response: CreateTopicsResponse) -> None:
    for each in response.topics:
        if not each.error_code and not rights.has(
            Operation.DESCRIBE_CONFIGS, Resource.TOPIC, each.name
        ):
            each.configs, each.topic_config_error_code = (), DENIED
            each.num_partitions = each.replication_factor = -1


authorize = combined(
    authorize_each(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic_or_cluster(Operation.CREATE, topic.name),
        lambda topic, error: CreatableTopicResult(
            name=topic.name, error_code=error, error_message=None
        ),
    ),
    filter_response(_hide_settings),
)


async def handle(
    broker: BrokerContext, request: CreateTopicsRequest, context: RequestContext
) -> CreateTopicsResponse:
    def refusal() -> CreateTopicsResponse:
        return CreateTopicsResponse(
            topics=[CreatableTopicResult(name=each.name, **EXCEEDED) for each in request.topics]
        )

    names, change = (each.name for each in request.topics), partial(create_topics, broker, request)
    return await within_quota(
        broker,
        context,
        names,
        change,
        refusal if context.version >= FIRST_VERSION_WITH_QUOTA else None,
    )


HANDLER = ApiHandler(API, authorize, handle)
