"""Produce: checks a client's batches, appends them, and answers once they are safe enough.

With acks=all the reply waits in the partition's purgatory until the high watermark has passed the
batch, which is when every in-sync replica has it (P1-P6).
"""

from collections.abc import Awaitable
from functools import partial

from msgspec import Struct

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
from floodmark.protocol.compression import Codec, Decompressor, TooSlow
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.produce import (
    API,
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from floodmark.protocol.record_errors import BadRecords
from floodmark.protocol.schema import Message
from floodmark.protocol.validation import check_content, check_framing
from floodmark.replication.purgatory import ParkedRequest
from floodmark.replication.refused_batches import TopicPartition
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import yield_to_loop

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
FIRST_VERSION_WITH_STORAGE_ERROR = 4
WORK_PER_SLICE = 4 * 1024 * 1024
WORK_PER_PARTITION = 32 * 1024
"""In bytes that take as long to check. A request that needs more lets others in between."""


class Write(Struct, gc=False):
    """One partition's share of a request."""

    topic_partition: TopicPartition
    batch: memoryview
    request: ProduceRequest
    version: int
    reply: PartitionProduceResponse
    is_checked: bool = False
    refusal: ApiError | None = None
    """The two outcomes of a check that was made in a thread."""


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
    slice_ends = broker.decompressor.work + WORK_PER_SLICE
    for topic in request.topic_data:
        name, replies = None if by_id else topic.name, []
        for data in topic.partition_data:
            if broker.decompressor.work > slice_ends:
                verifications = await _wait(broker, request, context, yield_to_loop())
                slice_ends = broker.decompressor.work + WORK_PER_SLICE
            reply = PartitionProduceResponse(index=data.index)
            replies.append(reply)
            batch = data.records if isinstance(data.records, memoryview) else NO_RECORDS
            slice_ends -= len(batch) + WORK_PER_PARTITION
            replica = broker.replicas.find(name, topic.topic_id, data.index)
            topic_partition = (name or topic.topic_id, data.index)
            write = Write(topic_partition, batch, request, context.version, reply)
            try:
                if isinstance(replica, ErrorCode):
                    raise ApiError(replica)
                replica.traffic.writes += 1
                try:
                    end = _write(broker, replica, write, verifications)
                except TooSlow:
                    checking = _check_in_a_thread(broker, replica, write)
                    verifications = await _wait(broker, request, context, checking)
                    end = _write(broker, replica, write, verifications)
            except ApiError as api_error:
                _note_refusal(replica, reply, api_error)
                if api_error.code in WITHOUT_LOG_START or any(
                    error for key, error in verifications.items() if key[0] is replica
                ):
                    reply.log_start_offset = -1
                broker.refused_batches.remember(api_error.code, topic_partition, batch)
                continue
            finally:
                # A write that waits must not keep alive a buffer that its connection has given up.
                data.records = None
                batch = write.batch = NO_RECORDS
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


async def _wait(
    broker: BrokerContext, request: ProduceRequest, context: RequestContext, work: Awaitable[None]
) -> Verifications:
    """Wait in the middle of a request. Its transaction may end meanwhile, so ask about it again."""
    context.keep_frame()
    await work
    if request.transactional_id is None:
        return NO_VERIFICATIONS
    return await enlist_new_partitions(broker, request, context)


async def _check_in_a_thread(broker: BrokerContext, replica: Replica, write: Write) -> None:
    header, now = check_framing(write.batch), broker.world.clock.wall_milliseconds()
    check = partial(check_content, header, write.batch, replica.log.config, now, Decompressor())
    try:
        write.batch, write.is_checked = await broker.world.workers.run(check), True
    except ApiError as api_error:
        write.refusal = api_error


def _write(
    broker: BrokerContext, replica: Replica, write: Write, verifications: Verifications
) -> int:
    """Append a batch, unless it is a retry. Return the offset at which it ends."""
    batch, request, reply = write.batch, write.request, write.reply
    log, leadership, acks = replica.log, replica.leadership, request.acks
    if write.refusal is not None:
        raise write.refusal
    if not -1 <= acks <= 1:
        raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS)
    if replica.topic_name in INTERNAL_TOPICS:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, "Only coordinators write to this topic.")
    if leadership is None or not replica.takes_writes:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    header = check_framing(batch)
    if header.attributes & CODEC_MASK == Codec.ZSTD and write.version < FIRST_VERSION_WITH_ZSTD:
        raise ApiError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
    reply.log_start_offset = log.start_offset
    if replica.host.reserve.disk_is_full:
        raise replica.refuse_for_a_full_disk()
    if acks == ALL_REPLICAS and leadership.under_min_isr:
        Mark.P3_NOT_ENOUGH_REPLICAS.reach()
        message = f"Only {list(replica.partition.isr)} are in sync, and min.insync.replicas "
        raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, f"{message}is {leadership.min_isr}.")
    now = broker.world.clock.wall_milliseconds()
    if not write.is_checked:
        batch = check_content(header, batch, log.config, now, broker.decompressor)

    if broker.refused_batches.refused:
        broker.refused_batches.check(write.topic_partition, header, log.producers)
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


def _note_refusal(
    replica: Replica | ErrorCode, reply: PartitionProduceResponse, error: ApiError
) -> None:
    reply.error_code, reply.error_message = error.code, error.message
    if isinstance(replica, Replica):
        replica.traffic.failed_writes += 1
    if isinstance(error, BadRecords):
        reply.record_errors = [
            BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=text)
            for index, text in error.by_index.items()
        ]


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
            is_old = context.version < FIRST_VERSION_WITH_STORAGE_ERROR
            if is_old and reply.error_code == ErrorCode.KAFKA_STORAGE_ERROR:
                reply.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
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
