"""DeleteRecords (F11). It is answered once every running replica has durably moved its start."""

import asyncio

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_each
from floodmark.node.context import Context
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.delete_records import (
    API,
    DeleteRecordsPartition,
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)
from floodmark.replication.replica import Replica

UP_TO_HIGH_WATERMARK = -1
POLL_INTERVAL = 0.005

authorize = authorize_each(
    "topics",
    "topics",
    lambda rights, _, topic: rights.topic(Operation.DELETE, topic.name),
    lambda topic, error: DeleteRecordsTopicResult(
        name=topic.name,
        partitions=[
            DeleteRecordsPartitionResult(
                partition_index=each.partition_index, low_watermark=-1, error_code=error
            )
            for each in topic.partitions
        ],
    ),
)


async def handle(
    context: Context, request: DeleteRecordsRequest, _: Exchange
) -> DeleteRecordsResponse:
    clock = context.world.clock
    deadline = clock.now() + request.timeout_ms / 1000
    pending, topics = [], []
    for topic in request.topics:
        results = []
        for wanted in topic.partitions:
            result = DeleteRecordsPartitionResult(
                partition_index=wanted.partition_index, low_watermark=-1
            )
            results.append(result)
            try:
                pending.append((result, *_begin(context, topic.name, wanted)))
            except Refusal as refusal:
                result.error_code = refusal.code
        topics.append(DeleteRecordsTopicResult(name=topic.name, partitions=results))
    while (
        pending := [each for each in pending if not _conclude(*each)]
    ) and clock.now() < deadline:
        await asyncio.sleep(POLL_INTERVAL)
    return DeleteRecordsResponse(topics=topics)


def _begin(context: Context, name: str, wanted: DeleteRecordsPartition) -> tuple[Replica, int]:
    replica = context.replicas.find(name, b"", wanted.partition_index)
    if isinstance(replica, ErrorCode):
        raise Refusal(replica)
    if replica.leadership is None:
        raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if "delete" not in replica.log.config.cleanup_policy:
        raise Refusal(ErrorCode.POLICY_VIOLATION)
    offset = replica.high_watermark if wanted.offset == UP_TO_HIGH_WATERMARK else wanted.offset
    if not 0 <= offset <= replica.high_watermark:
        raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE)
    replica.raise_start(offset)
    return replica, offset


def _conclude(result: DeleteRecordsPartitionResult, replica: Replica, offset: int) -> bool:
    if replica.leadership is None:
        result.error_code, result.low_watermark = ErrorCode.NOT_LEADER_OR_FOLLOWER, -1
        return True
    active = replica.host.image.active_brokers()
    starts = [
        each.start_offset
        for each in replica.leadership.followers.values()
        if each.broker_id in active
    ]
    result.low_watermark = min([replica.log.start_offset, *starts])
    done = result.low_watermark >= offset
    result.error_code = ErrorCode.NONE if done else ErrorCode.REQUEST_TIMED_OUT
    return done


HANDLER = ApiHandler(API, authorize, handle)
