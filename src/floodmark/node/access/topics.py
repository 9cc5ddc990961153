"""The rights to see, create, change and delete topics."""

from collections.abc import Callable
from typing import Any

from floodmark.config.describe import ResourceType
from floodmark.node.access.guards import (
    Guard,
    Needs,
    Proceed,
    both,
    each_of,
    trimmed,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.metadata import references_in
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    alter_configs,
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
    describe_topic_partitions,
    incremental_alter_configs,
    metadata,
)
from floodmark.protocol.schema import Message

DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


async def _metadata(rights: Rights, request: metadata.MetadataRequest, proceed: Proceed) -> Any:
    image, asked = rights.image, references_in(request, rights.exchange.version)
    creates = request.allow_auto_topic_creation and image.node.auto_create_topics_enable
    refused: dict[str | bytes, ErrorCode] = {}
    for each in asked or ():
        if error := rights.topic(Operation.DESCRIBE, each):
            refused[each] = error
        elif (
            creates
            and isinstance(each, str)
            and each not in image.topics_by_name
            and rights.topic_or_cluster(Operation.CREATE, each)
        ):
            refused[each] = DENIED
    if asked is not None:
        allowed = [
            metadata.MetadataRequestTopic(**_named(each)) for each in asked if each not in refused
        ]
        request.topics = allowed
    response = await proceed(request)
    # In version 0, to ask for nothing is to ask for all.
    found = [] if asked and not request.topics else response.topics
    response.topics = [each for each in found if each.name is None or rights.sees(each.name)]
    _narrow(rights, response)
    response.topics += [
        metadata.MetadataResponseTopic(error_code=error, **_named(each))
        for each, error in refused.items()
    ]
    offered = response.cluster_authorized_operations
    response.cluster_authorized_operations = rights.narrowed(offered, Resource.CLUSTER)
    return response


def _named(reference: str | bytes) -> dict[str, Any]:
    return (
        {"name": reference} if isinstance(reference, str) else {"name": None, "topic_id": reference}
    )


def _narrow(rights: Rights, response: Any) -> None:
    for each in response.topics:
        offered = each.topic_authorized_operations
        each.topic_authorized_operations = rights.narrowed(offered, Resource.TOPIC, each.name or "")


async def _pages(
    rights: Rights,
    request: describe_topic_partitions.DescribeTopicPartitionsRequest,
    proceed: Proceed,
) -> Any:
    if not request.topics:
        # Filtering the reply would be too late: its cursor names the next topic.
        names = sorted(filter(rights.sees, rights.image.topics_by_name))
        if request.cursor and request.cursor.topic_name not in names:
            names, request.cursor = (
                [each for each in names if each > request.cursor.topic_name],
                None,
            )
        if not names:
            return describe_topic_partitions.DescribeTopicPartitionsResponse()
        request.topics = [describe_topic_partitions.TopicRequest(name=each) for each in names]
    return await _named_pages(rights, request, proceed)


_named_pages = both(
    each_of(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.DESCRIBE, topic.name),
        lambda topic, error: describe_topic_partitions.DescribeTopicPartitionsResponseTopic(
            name=topic.name, error_code=error
        ),
    ),
    trimmed(_narrow),
)


def _hide_settings(rights: Rights, response: create_topics.CreateTopicsResponse) -> None:
    for each in response.topics:
        if not each.error_code and not rights.has(
            Operation.DESCRIBE_CONFIGS, Resource.TOPIC, each.name
        ):
            each.configs, each.topic_config_error_code = (), DENIED
            each.num_partitions = each.replication_factor = -1


async def _delete(
    rights: Rights, request: delete_topics.DeleteTopicsRequest, proceed: Proceed
) -> Any:
    named = (delete_topics.DeleteTopicState(name=name) for name in request.topic_names)
    request.topics, request.topic_names = [*request.topics, *named], ()
    return await _delete_each(rights, request, proceed)


_delete_each = each_of(
    "topics",
    "responses",
    lambda rights, _, topic: rights.topic_or_cluster(
        Operation.DELETE, topic.topic_id if topic.name is None else topic.name
    ),
    lambda topic, error: delete_topics.DeletableTopicResult(
        name=topic.name, topic_id=topic.topic_id, error_code=error
    ),
)


def _settings(operation: Operation, results: str, result: Callable[..., Message]) -> Guard:
    def check(rights: Rights, _: object, resource: Any) -> ErrorCode:
        if resource.resource_type == ResourceType.TOPIC:
            return rights.topic(operation, resource.resource_name)
        return rights.cluster(operation)

    def refusal(resource: Any, error: ErrorCode) -> Message:
        return result(
            resource_type=resource.resource_type,
            resource_name=resource.resource_name,
            error_code=error,
            error_message=None,
        )

    return each_of("resources", results, check, refusal)


NEEDS: Needs = {
    metadata.API: _metadata,
    describe_topic_partitions.API: _pages,
    create_topics.API: both(
        each_of(
            "topics",
            "topics",
            lambda rights, _, topic: rights.topic_or_cluster(Operation.CREATE, topic.name),
            lambda topic, error: create_topics.CreatableTopicResult(
                name=topic.name, error_code=error, error_message=None
            ),
        ),
        trimmed(_hide_settings),
    ),
    create_partitions.API: each_of(
        "topics",
        "results",
        lambda rights, _, topic: rights.topic(Operation.ALTER, topic.name),
        lambda topic, error: create_partitions.CreatePartitionsTopicResult(
            name=topic.name, error_code=error
        ),
    ),
    delete_topics.API: _delete,
    describe_configs.API: _settings(
        Operation.DESCRIBE_CONFIGS, "results", describe_configs.DescribeConfigsResult
    ),
    alter_configs.API: _settings(
        Operation.ALTER_CONFIGS, "responses", alter_configs.AlterConfigsResourceResponse
    ),
    incremental_alter_configs.API: _settings(
        Operation.ALTER_CONFIGS, "responses", incremental_alter_configs.AlterConfigsResourceResponse
    ),
}
