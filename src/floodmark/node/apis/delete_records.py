"""DeleteRecords (F11). It is answered once every running replica has durably moved its start."""

import asyncio

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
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
OWN_SYNC_TIME = 5.0
"""As in Kafka, the request's timeout is only for the followers."""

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
    broker: BrokerContext, request: DeleteRecordsRequest, _: RequestContext
) -> DeleteRecordsResponse:
    clock = broker.world.clock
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
                pending.append((result, *_begin(broker, topic.name, wanted)))
            except ApiError as api_error:
                result.error_code = api_error.code
        topics.append(DeleteRecordsTopicResult(name=topic.name, partitions=results))
    while pending := [each for each in pending if not _conclude(*each)]:
        is_own_turn = any(replica.log.start_offset < offset for _, replica, offset in pending)
        if clock.now() >= deadline + (OWN_SYNC_TIME if is_own_turn else 0):
            break
        await asyncio.sleep(POLL_INTERVAL)
    return DeleteRecordsResponse(topics=topics)


def _begin(broker: BrokerContext, name: str, wanted: DeleteRecordsPartition) -> tuple[Replica, int]:
    replica = broker.replicas.find(name, b"", wanted.partition_index)
    if isinstance(replica, ErrorCode):
        raise ApiError(replica)
    if replica.leadership is None:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if "delete" not in replica.log.config.cleanup_policy:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    offset = replica.high_watermark if wanted.offset == UP_TO_HIGH_WATERMARK else wanted.offset
    if not 0 <= offset <= replica.high_watermark:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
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
