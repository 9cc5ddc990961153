"""ListOffsets: a partition's start or end, or the offset of a time (F17)."""

from collections import Counter

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.list_offsets import (
    API,
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from floodmark.protocol.offset_queries import (
    EARLIEST,
    EARLIEST_LOCAL,
    EARLIEST_PENDING_UPLOAD,
    LARGEST_TIMESTAMP,
    LATEST,
    LATEST_TIERED,
)
from floodmark.protocol.record_errors import NO_TIMESTAMP
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import yield_to_loop
from floodmark.storage.epochs import NO_EPOCH
from floodmark.storage.errors import CorruptLog
from floodmark.storage.timestamps import Found, first_at_or_after, with_largest_timestamp

FIRST_VERSION_OF = {
    LATEST: 1,
    EARLIEST: 1,
    LARGEST_TIMESTAMP: 7,
    EARLIEST_LOCAL: 8,
    LATEST_TIERED: 9,
    EARLIEST_PENDING_UPLOAD: 11,
}
FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE = 5

authorize = authorize_each(
    "topics",
    "topics",
    lambda rights, _, topic: rights.topic(Operation.DESCRIBE, topic.name),
    lambda topic, error: ListOffsetsTopicResponse(
        name=topic.name,
        partitions=[
            ListOffsetsPartitionResponse(partition_index=each.partition_index, error_code=error)
            for each in topic.partitions
        ],
    ),
)


async def handle(
    broker: BrokerContext, request: ListOffsetsRequest, context: RequestContext
) -> ListOffsetsResponse:
    mentions = Counter(
        (topic.name, each.partition_index) for topic in request.topics for each in topic.partitions
    )

    async def answer(name: str, wanted: ListOffsetsPartition) -> ListOffsetsPartitionResponse:
        reply = ListOffsetsPartitionResponse(partition_index=wanted.partition_index)
        try:
            if mentions[name, wanted.partition_index] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST)
            await _look_up(
                broker, name, wanted, context.version, bool(request.isolation_level), reply
            )
        except ApiError as api_error:
            reply.error_code = api_error.code
        return reply

    return ListOffsetsResponse(
        topics=[
            ListOffsetsTopicResponse(
                name=topic.name,
                partitions=[
                    await answer(topic.name, each)
                    for each in {one.partition_index: one for one in topic.partitions}.values()
                ],
            )
            for topic in request.topics
        ]
    )


async def _look_up(
    broker: BrokerContext,
    name: str,
    wanted: ListOffsetsPartition,
    version: int,
    committed_only: bool,
    reply: ListOffsetsPartitionResponse,
) -> None:
    if wanted.timestamp < 0 and version < FIRST_VERSION_OF.get(wanted.timestamp, version + 1):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
    replica = broker.replicas.find(name, b"", wanted.partition_index)
    if isinstance(replica, ErrorCode):
        raise ApiError(replica)
    if error := replica.check_leader(wanted.current_leader_epoch):
        raise ApiError(error)
    assert replica.leadership is not None

    limit = replica.stable_offset if committed_only else replica.high_watermark
    leadership, high_watermark = replica.leadership, replica.high_watermark
    try:
        found = await _find(replica, wanted.timestamp, limit)
    except CorruptLog as damage:
        raise ApiError(replica.health.report(damage)) from damage
    if replica.leadership is not leadership:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if high_watermark < leadership.epoch_start_offset and (
        found is None or wanted.timestamp == LATEST
    ):
        # The previous leader may have given a higher answer, and offsets must never go back.
        Mark.F17_OFFSET_NOT_AVAILABLE.reach()
        modern = version >= FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE
        raise ApiError(ErrorCode.OFFSET_NOT_AVAILABLE if modern else ErrorCode.LEADER_NOT_AVAILABLE)
    if found is not None:
        reply.offset, reply.timestamp = found
        reply.leader_epoch = replica.log.epochs.epoch_at(found.offset)
        if wanted.timestamp == LATEST or reply.leader_epoch == NO_EPOCH:
            reply.leader_epoch = replica.partition.leader_epoch


async def _find(replica: Replica, timestamp: int, limit: int) -> Found | None:
    log, found = replica.log, None
    if timestamp == LATEST:
        return Found(limit, NO_TIMESTAMP)
    if timestamp in (EARLIEST, EARLIEST_LOCAL):
        return Found(log.start_offset, NO_TIMESTAMP)
    if timestamp == LARGEST_TIMESTAMP:
        found = await with_largest_timestamp(log)
    elif timestamp >= 0:
        found = await first_at_or_after(log, timestamp)
    # Each search reads the disk, and one request may ask for thousands.
    await yield_to_loop()
    return found if found is not None and found.offset < limit else None


HANDLER = ApiHandler(API, authorize, handle)
