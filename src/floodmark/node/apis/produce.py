"""Produce: checks a client's batches, appends them, and answers once they are safe enough.

With acks=all the reply waits in the partition's purgatory until the high watermark has passed the
batch, which is when every in-sync replica has it (P1-P6).
"""

from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.network.request_context import CloseConnection, RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.leader_hints import REDIRECTING_ERRORS, LeaderHints
from floodmark.node.apis.common.transactional_writes import (
    Verifications,
    check_enlisted,
    enlist_new_partitions,
)
from floodmark.node.authorization import authorize_each, reference_of
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.batch import CODEC_MASK, LOG_APPEND_TIME, TRANSACTIONAL
from floodmark.protocol.compression import Codec
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.produce import (
    API,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from floodmark.protocol.schema import Message
from floodmark.protocol.validation import check_content, check_framing
from floodmark.replication.purgatory import ParkedRequest
from floodmark.replication.refused_batches import TopicPartition
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark

ALL_REPLICAS, LEADER_ALONE = -1, 1
FIRST_VERSION_WITH_ZSTD = 7
FIRST_VERSION_BY_ID = 13
NO_RECORDS = memoryview(b"")
WITHOUT_LOG_START = (
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)
NO_VERIFICATIONS: Verifications = {}


def _may_write(rights: Rights, request: ProduceRequest, topic: TopicProduceData) -> ErrorCode:
    name = request.transactional_id
    if name is not None and (error := rights.transaction(Operation.WRITE, name)):
        return error
    return rights.topic(Operation.WRITE, reference_of(rights, topic, FIRST_VERSION_BY_ID))


def _error_response(topic: TopicProduceData, error: ErrorCode) -> Message:
    replies = [
        PartitionProduceResponse(index=each.index, error_code=error, base_offset=-1)
        for each in topic.partition_data
    ]
    return TopicProduceResponse(
        name=topic.name, topic_id=topic.topic_id, partition_responses=replies
    )


authorize = authorize_each("topic_data", "responses", _may_write, _error_response)


async def handle(
    broker: BrokerContext, request: ProduceRequest, context: RequestContext
) -> ProduceResponse | None:
    by_id = context.version >= FIRST_VERSION_BY_ID
    parked, topics, to_flush, to_sync = ParkedRequest(), [], [], []
    verifications = NO_VERIFICATIONS
    if request.transactional_id is not None:
        verifications = await enlist_new_partitions(broker, request, context)
    for topic in request.topic_data:
        name, replies = None if by_id else topic.name, []
        for data in topic.partition_data:
            reply = PartitionProduceResponse(index=data.index)
            replies.append(reply)
            batch = data.records if isinstance(data.records, memoryview) else NO_RECORDS
            data.records = None
            replica = broker.replicas.find(name, topic.topic_id, data.index)
            topic_partition = (name or topic.topic_id, data.index)
            try:
                if isinstance(replica, ErrorCode):
                    raise ApiError(replica)
                end = _write(
                    broker,
                    replica,
                    topic_partition,
                    batch,
                    request,
                    verifications,
                    context.version,
                    reply,
                )
            except ApiError as api_error:
                reply.error_code, reply.error_message = api_error.code, api_error.message
                if api_error.code in WITHOUT_LOG_START or any(
                    error for key, error in verifications.items() if key[0] is replica
                ):
                    reply.log_start_offset = -1
                broker.refused_batches.remember(api_error.code, topic_partition, batch)
                continue
            if request.acks == ALL_REPLICAS and replica.high_watermark < end:
                replica.purgatory.park(end, parked, reply)
            elif replica.must_sync and request.acks == LEADER_ALONE:
                to_sync.append(replica)
            if replica.log.flush_is_due:
                to_flush.append(replica.log)
        topics.append(
            TopicProduceResponse(
                name=topic.name, topic_id=topic.topic_id, partition_responses=replies
            )
        )

    # A write that waits must not keep a buffer alive which its connection has given up.
    batch = NO_RECORDS
    for log in to_flush:
        await log.flush()
    for syncing in to_sync:
        await syncing.synced()
    if parked.waiting:
        await context.pause(parked.finished, max(request.timeout_ms, 0) / 1000)
    response = ProduceResponse(responses=topics)
    for answered in topics:
        for reply in answered.partition_responses:
            if reply.error_code:
                return _with_failures(broker, request, response, context)
    return response if request.acks else None


def _write(
    broker: BrokerContext,
    replica: Replica,
    topic_partition: TopicPartition,
    batch: memoryview,
    request: ProduceRequest,
    verifications: Verifications,
    version: int,
    reply: PartitionProduceResponse,
) -> int:
    """Append a batch, unless it is a retry. Return the offset at which it ends."""
    log, leadership, acks = replica.log, replica.leadership, request.acks
    if not -1 <= acks <= 1:
        raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS)
    if replica.topic_name in INTERNAL_TOPICS:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, "Only coordinators write to this topic.")
    if leadership is None or not replica.takes_writes:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    header = check_framing(batch)
    if header.attributes & CODEC_MASK == Codec.ZSTD and version < FIRST_VERSION_WITH_ZSTD:
        raise ApiError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
    reply.log_start_offset = log.start_offset
    if acks == ALL_REPLICAS and leadership.under_min_isr:
        Mark.P3_NOT_ENOUGH_REPLICAS.reach()
        message = f"Only {list(replica.partition.isr)} are in sync, and min.insync.replicas "
        raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, f"{message}is {leadership.min_isr}.")
    now = broker.world.clock.wall_milliseconds()
    batch = check_content(header, batch, log.config, now, broker.decompressor)

    if broker.refused_batches.refused:
        broker.refused_batches.check(topic_partition, header, log.producers)
    original = log.producers.check(header) if header.producer_id >= 0 else None
    if original is None:
        if len(log.producers.producers) >= broker.config.max_producers_per_partition:
            _check_known(replica, header.producer_id)
        if header.attributes & TRANSACTIONAL:
            check_enlisted(replica, header, request, verifications)
        replica.append_as_leader(header, batch)
        replica.traffic.bytes_in += len(batch)
        replica.traffic.records_in += header.count
    stored = original or header
    reply.base_offset = stored.base_offset
    # Kafka tells a retry the stored batch's time, whoever set it.
    if original is not None or header.attributes & LOG_APPEND_TIME:
        reply.log_append_time_ms = stored.max_timestamp
    return stored.base_offset + header.count


def _with_failures(
    broker: BrokerContext,
    request: ProduceRequest,
    response: ProduceResponse,
    context: RequestContext,
) -> ProduceResponse:
    if not request.acks:
        # The client reads no reply, so only a closed connection makes it ask for metadata.
        raise CloseConnection
    hints = LeaderHints(broker.image, context.listener_name)
    for topic in response.responses:
        for reply in topic.partition_responses:
            if reply.error_code:
                reply.base_offset = reply.log_append_time_ms = -1
            if reply.error_code in REDIRECTING_ERRORS and (
                hint := hints.leader(topic.name or topic.topic_id, reply.index)
            ):
                reply.current_leader = LeaderIdAndEpoch(leader_id=hint[0], leader_epoch=hint[1])
    response.node_endpoints = [NodeEndpoint(**each) for each in hints.endpoints.values()]
    return response


def _check_known(replica: Replica, producer_id: int) -> None:
    if producer_id >= 0 and producer_id not in replica.log.producers.producers:
        message = "The partition is at max.producers.per.partition, until some of them expire."
        raise ApiError(ErrorCode.POLICY_VIOLATION, message)


HANDLER = ApiHandler(API, authorize, handle)
