"""Metadata, which also creates topics on first use."""

from typing import Any

from floodmark.metadata.image import Topic
from floodmark.metadata.names import INTERNAL_TOPICS, METADATA_TOPIC
from floodmark.metadata.records import NO_LEADER, Broker, Partition
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.auto_creation import create_missing
from floodmark.node.apis.common.metadata import (
    forwarding_broker,
    name_error,
    narrow_topic_operations,
    reachable_brokers,
)
from floodmark.node.authorization import Proceed
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import (
    ALL_CLUSTER_OPERATIONS,
    ALL_TOPIC_OPERATIONS,
    Operation,
    Resource,
)
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.metadata import (
    API,
    MetadataRequest,
    MetadataRequestTopic,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponsePartition,
    MetadataResponseTopic,
)
from floodmark.protocol.schema import ZERO_ID

DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED
FIRST_VERSION_BY_ID = 12
FIRST_VERSION_WITH_LISTENER_ERROR = 6


async def authorize(rights: Rights, request: MetadataRequest, proceed: Proceed) -> Any:
    image, asked = rights.image, _references_in(request, rights.context.version)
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
        allowed = [MetadataRequestTopic(**_named(each)) for each in asked if each not in refused]
        request.topics = allowed
    response = await proceed(request)
    # In version 0, to ask for nothing is to ask for all.
    found = [] if asked and not request.topics else response.topics
    response.topics = [each for each in found if each.name is None or rights.sees(each.name)]
    narrow_topic_operations(rights, response)
    response.topics += [
        MetadataResponseTopic(error_code=error, **_named(each)) for each, error in refused.items()
    ]
    offered = response.cluster_authorized_operations
    response.cluster_authorized_operations = rights.narrowed(offered, Resource.CLUSTER)
    return response


def _named(reference: str | bytes) -> dict[str, Any]:
    return (
        {"name": reference} if isinstance(reference, str) else {"name": None, "topic_id": reference}
    )


async def handle(
    broker: BrokerContext, request: MetadataRequest, context: RequestContext
) -> MetadataResponse:
    image = broker.image
    references = _references_in(request, context.version)
    if references and request.allow_auto_topic_creation and broker.config.auto_create_topics_enable:
        names = [each for each in references if isinstance(each, str) and each != METADATA_TOPIC]
        await create_missing(broker, [name for name in names if not name_error(name)])

    reachable = reachable_brokers(image, context.listener_name)

    def describe() -> list[MetadataResponseTopic]:
        asked = image.topics_by_name if references is None else references
        return [_describe(broker, each, reachable, context) for each in asked]

    if references is None and not request.include_topic_authorized_operations:
        topics: list[MetadataResponseTopic] = broker.described_topics.array(
            _variant(context), None, describe
        )
    else:
        topics = describe()
    response = MetadataResponse(
        brokers=[
            MetadataResponseBroker(
                node_id=registration.broker_id,
                host=registration.endpoints[context.listener_name].host,
                port=registration.endpoints[context.listener_name].port,
                rack=registration.rack,
            )
            for registration in reachable.values()
        ],
        cluster_id=image.cluster_id,
        controller_id=forwarding_broker(broker, reachable),
        topics=topics,
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS
    if request.include_topic_authorized_operations:
        for topic in topics:
            topic.topic_authorized_operations = ALL_TOPIC_OPERATIONS
    return response


def _references_in(request: MetadataRequest, version: int) -> list[str | bytes] | None:
    """Return the names or ids that are asked for; None for all."""
    if (asked := request.topics) is None or (not asked and version == 0):
        return None
    by_id = version >= FIRST_VERSION_BY_ID
    if by_id and any(each.topic_id != ZERO_ID for each in asked):
        # As in Kafka, ids put names aside.
        asked = [each for each in asked if each.topic_id != ZERO_ID]
    references = (
        each.topic_id
        if by_id and (each.topic_id != ZERO_ID or each.name is None)
        else each.name or ""
        for each in asked
    )
    return list(dict.fromkeys(references))


def _variant(context: RequestContext) -> tuple[str, bool]:
    return context.listener_name, context.version >= FIRST_VERSION_WITH_LISTENER_ERROR


def _describe(
    broker: BrokerContext,
    reference: str | bytes,
    reachable: dict[int, Broker],
    context: RequestContext,
) -> MetadataResponseTopic:
    image = broker.image
    topic: Topic | None
    if isinstance(reference, bytes):
        if (topic := image.topics.get(reference)) is None:
            error = ErrorCode.UNKNOWN_TOPIC_ID
            return MetadataResponseTopic(error_code=error, name=None, topic_id=reference)
    elif (topic := image.topics_by_name.get(reference)) is None:
        error = name_error(reference) or ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        return MetadataResponseTopic(error_code=error, name=reference)
    partitions = (
        _describe_partition(index, partition, reachable, context.version)
        for index, partition in enumerate(topic.partitions)
    )
    return MetadataResponseTopic(
        name=topic.name,
        topic_id=topic.topic_id,
        is_internal=topic.name in INTERNAL_TOPICS,
        partitions=broker.described_topics.array(
            _variant(context), topic.topic_id, lambda: partitions
        ),
    )


def _describe_partition(
    index: int, partition: Partition, reachable: dict[int, Broker], version: int
) -> MetadataResponsePartition:
    described = MetadataResponsePartition(
        partition_index=index,
        leader_id=partition.leader,
        leader_epoch=partition.leader_epoch,
        replica_nodes=partition.replicas,
        isr_nodes=partition.isr,
        offline_replicas=[each for each in partition.replicas if each not in reachable],
    )
    if partition.leader not in reachable:
        described.leader_id, described.error_code = NO_LEADER, ErrorCode.LEADER_NOT_AVAILABLE
        if partition.leader != NO_LEADER and version >= FIRST_VERSION_WITH_LISTENER_ERROR:
            described.error_code = ErrorCode.LISTENER_NOT_FOUND
    return described


HANDLER = ApiHandler(API, authorize, handle)
