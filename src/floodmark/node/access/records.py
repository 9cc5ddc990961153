"""The rights to write, read and delete records."""

from typing import Any

from floodmark.node.access.guards import (
    Needs,
    Proceed,
    each_of,
    reference_of,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.fetch import sender_of
from floodmark.node.handlers.produce import FIRST_VERSION_BY_ID
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    delete_records,
    describe_producers,
    fetch,
    list_offsets,
    offset_for_leader_epoch,
    produce,
)
from floodmark.protocol.schema import Message


def _may_write(
    rights: Rights, request: produce.ProduceRequest, topic: produce.TopicProduceData
) -> ErrorCode:
    name = request.transactional_id
    if name is not None and (error := rights.transaction(Operation.WRITE, name)):
        return error
    return rights.topic(Operation.WRITE, reference_of(rights, topic, FIRST_VERSION_BY_ID))


def _unwritten(topic: produce.TopicProduceData, error: ErrorCode) -> Message:
    replies = [
        produce.PartitionProduceResponse(index=each.index, error_code=error, base_offset=-1)
        for each in topic.partition_data
    ]
    return produce.TopicProduceResponse(
        name=topic.name, topic_id=topic.topic_id, partition_responses=replies
    )


async def _fetch(rights: Rights, request: fetch.FetchRequest, proceed: Proceed) -> Any:
    if sender_of(request) < 0:
        denied = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        rights.exchange.hides = lambda topic: rights.topic(Operation.READ, topic) == denied
    elif rights.cluster(Operation.CLUSTER_ACTION):
        # A follower's fetch is an acknowledgement, so it must not even reach a session.
        return fetch.FetchResponse(responses=list(map(_unread, request.topics)))
    return await proceed(request)


def _unread(topic: fetch.FetchTopic) -> fetch.FetchableTopicResponse:
    error = ErrorCode.TOPIC_AUTHORIZATION_FAILED
    answers = [
        fetch.PartitionData(partition_index=each.partition, error_code=error, high_watermark=-1)
        for each in topic.partitions
    ]
    return fetch.FetchableTopicResponse(
        topic=topic.topic, topic_id=topic.topic_id, partitions=answers
    )


def _may_see_epochs(rights: Rights, _: object, topic: Any) -> ErrorCode:
    if rights.has(Operation.CLUSTER_ACTION, Resource.CLUSTER):
        return ErrorCode.NONE
    return rights.topic(Operation.DESCRIBE, topic.topic)


NEEDS: Needs = {
    produce.API: each_of("topic_data", "responses", _may_write, _unwritten),
    fetch.API: _fetch,
    list_offsets.API: each_of(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.DESCRIBE, topic.name),
        lambda topic, error: list_offsets.ListOffsetsTopicResponse(
            name=topic.name,
            partitions=[
                list_offsets.ListOffsetsPartitionResponse(
                    partition_index=each.partition_index, error_code=error
                )
                for each in topic.partitions
            ],
        ),
    ),
    offset_for_leader_epoch.API: each_of(
        "topics",
        "topics",
        _may_see_epochs,
        lambda topic, error: offset_for_leader_epoch.OffsetForLeaderTopicResult(
            topic=topic.topic,
            partitions=[
                offset_for_leader_epoch.EpochEndOffset(partition=each.partition, error_code=error)
                for each in topic.partitions
            ],
        ),
    ),
    delete_records.API: each_of(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.DELETE, topic.name),
        lambda topic, error: delete_records.DeleteRecordsTopicResult(
            name=topic.name,
            partitions=[
                delete_records.DeleteRecordsPartitionResult(
                    partition_index=each.partition_index, low_watermark=-1, error_code=error
                )
                for each in topic.partitions
            ],
        ),
    ),
    describe_producers.API: each_of(
        "topics",
        "topics",
        lambda rights, _, topic: rights.topic(Operation.READ, topic.name),
        lambda topic, error: describe_producers.TopicResponse(
            name=topic.name,
            partitions=[
                describe_producers.PartitionResponse(partition_index=each, error_code=error)
                for each in topic.partition_indexes
            ],
        ),
    ),
}
