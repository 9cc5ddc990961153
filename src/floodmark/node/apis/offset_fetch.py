"""OffsetFetch. Older versions are put in the form of the newest, and back."""

from typing import Any

from msgspec.structs import asdict

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.offsets import Committed, TopicPartition
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.groups import run_on_group
from floodmark.node.authorization import Proceed, authorize_each, reference_of
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.offset_fetch import (
    API,
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)

FIRST_VERSION_WITH_GROUP_ERROR = 2
FIRST_BATCHED_VERSION = 8
FIRST_VERSION_BY_ID = 10
NO_COMMIT = Committed()


async def authorize(rights: Rights, request: OffsetFetchRequest, proceed: Proceed) -> Any:
    """Reading changes nothing, so what the sender may not see is taken from the reply."""
    if rights.context.version >= FIRST_BATCHED_VERSION:
        response = await _authorize_groups(rights, request, proceed)
        everything = {each.group_id for each in request.groups if each.topics is None}
        for group in response.groups:
            _hide(rights, group, group.group_id in everything)
    elif error := rights.group(Operation.DESCRIBE, request.group_id):
        response = OffsetFetchResponse(error_code=error)
        if rights.context.version < FIRST_VERSION_WITH_GROUP_ERROR:
            response.topics = [
                OffsetFetchResponseTopic(
                    name=topic.name,
                    partitions=[
                        _withheld(OffsetFetchResponsePartition, index, error)
                        for index in topic.partition_indexes
                    ],
                )
                for topic in request.topics or ()
            ]
    else:
        _hide(rights, response := await proceed(request), request.topics is None)
    return response


_authorize_groups = authorize_each(
    "groups",
    "groups",
    lambda rights, _, group: rights.group(Operation.DESCRIBE, group.group_id),
    lambda group, error: OffsetFetchResponseGroup(group_id=group.group_id, error_code=error),
)


def _hide(rights: Rights, group: Any, asked_for_all: bool) -> None:
    if asked_for_all:
        group.topics = [each for each in group.topics if rights.sees(each.name)]
    for topic in group.topics:
        if error := rights.topic(
            Operation.DESCRIBE, reference_of(rights, topic, FIRST_VERSION_BY_ID)
        ):
            topic.partitions = [
                _withheld(type(each), each.partition_index, error) for each in topic.partitions
            ]


def _withheld(answer: Any, index: int, error: ErrorCode) -> Any:
    return answer(partition_index=index, committed_offset=-1, error_code=error)


async def handle(
    broker: BrokerContext, request: OffsetFetchRequest, context: RequestContext
) -> OffsetFetchResponse:
    async def one(asked: OffsetFetchRequestGroup) -> OffsetFetchResponseGroup:
        by_id = context.version >= FIRST_VERSION_BY_ID
        try:
            topics = await run_on_group(
                broker,
                asked.group_id,
                lambda shard: _read(shard, asked, by_id, request.require_stable),
                writes=False,
            )
        except ApiError as api_error:
            return OffsetFetchResponseGroup(group_id=asked.group_id, error_code=api_error.code)
        return OffsetFetchResponseGroup(group_id=asked.group_id, topics=topics)

    if context.version >= FIRST_BATCHED_VERSION:
        return OffsetFetchResponse(
            groups=[
                await one(each)
                for each in limit_duplicates(request.groups, lambda each: each.group_id)
            ]
        )
    named = [
        OffsetFetchRequestTopics(name=each.name, partition_indexes=each.partition_indexes)
        for each in request.topics or ()
    ]
    found = await one(
        OffsetFetchRequestGroup(
            group_id=request.group_id, topics=None if request.topics is None else named
        )
    )
    if found.error_code and context.version < FIRST_VERSION_WITH_GROUP_ERROR:
        found.topics = [
            OffsetFetchResponseTopics(
                name=topic.name,
                partitions=[
                    _answer(index, NO_COMMIT, found.error_code) for index in topic.partition_indexes
                ],
            )
            for topic in named
        ]
    return OffsetFetchResponse(
        error_code=found.error_code,
        topics=[
            OffsetFetchResponseTopic(
                name=topic.name,
                partitions=[
                    OffsetFetchResponsePartition(**asdict(each)) for each in topic.partitions
                ],
            )
            for topic in found.topics
        ],
    )


def _read(
    shard: GroupShard, asked: OffsetFetchRequestGroup, by_id: bool, require_stable: bool
) -> list[OffsetFetchResponseTopics]:
    image = shard.host.image
    if group := shard.groups.get(asked.group_id):
        group.check_reader(asked.member_id, asked.member_epoch)
    committed = shard.committed_offsets(asked.group_id)
    unstable = set(shard.offsets.pending(asked.group_id) if require_stable else ())
    wanted = asked.topics
    if wanted is None:
        indexes: dict[str, list[int]] = {}
        for name, index in sorted(committed):
            indexes.setdefault(name, []).append(index)
        wanted = [
            OffsetFetchRequestTopics(
                name=name, topic_id=image.topics_by_name[name].topic_id, partition_indexes=each
            )
            for name, each in indexes.items()
        ]

    def answer(topic: OffsetFetchRequestTopics, index: int) -> OffsetFetchResponsePartitions:
        if by_id and topic.topic_id not in image.topics:
            return _answer(index, NO_COMMIT, ErrorCode.UNKNOWN_TOPIC_ID)
        topic_partition = TopicPartition(
            image.topics[topic.topic_id].name if by_id else topic.name, index
        )
        if topic_partition in unstable:
            return _answer(index, NO_COMMIT, ErrorCode.UNSTABLE_OFFSET_COMMIT)
        return _answer(index, committed.get(topic_partition, NO_COMMIT), ErrorCode.NONE)

    return [
        OffsetFetchResponseTopics(
            name=topic.name,
            topic_id=topic.topic_id,
            partitions=[answer(topic, index) for index in topic.partition_indexes],
        )
        for topic in wanted
    ]


def _answer(index: int, committed: Committed, error: int) -> OffsetFetchResponsePartitions:
    return OffsetFetchResponsePartitions(
        partition_index=index,
        committed_offset=committed.offset,
        committed_leader_epoch=committed.leader_epoch,
        metadata=committed.metadata,
        error_code=error,
    )


HANDLER = ApiHandler(API, authorize, handle)
