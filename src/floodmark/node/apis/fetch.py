"""Fetch: finds the reader's session, and waits until there is enough to answer.

Consumers and followers send the same request. `FetchOperation` reads the partitions.
"""

from typing import Any

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.leader_hints import REDIRECTING_ERRORS, LeaderHints
from floodmark.node.authorization import Proceed
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import (
    API,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from floodmark.protocol.private import CONSOLE_CLIENT_ID
from floodmark.replication.fetch_operation import FetchOperation
from floodmark.replication.fetch_sessions import OPEN, TopicReference
from floodmark.replication.replica import ANY_EPOCH

FIRST_VERSION_BY_ID = 13
FIRST_VERSION_WITH_HINTS = 16
CONSUMER = -1
MAX_UNKNOWN_PARTITIONS = 1000
"""How many more partitions a consumer's session may list than the broker has."""
UNKNOWN_PARTITION_ERRORS = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID)


async def authorize(rights: Rights, request: FetchRequest, proceed: Proceed) -> Any:
    if _sender_of(request) < 0:
        denied = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        rights.context.hides = lambda topic: rights.topic(Operation.READ, topic) == denied
    elif rights.cluster(Operation.CLUSTER_ACTION):
        # A follower's fetch is an acknowledgement, so it must not even reach a session.
        return FetchResponse(responses=list(map(_error_response, request.topics)))
    return await proceed(request)


def _error_response(topic: FetchTopic) -> FetchableTopicResponse:
    error = ErrorCode.TOPIC_AUTHORIZATION_FAILED
    answers = [
        PartitionData(partition_index=each.partition, error_code=error, high_watermark=-1)
        for each in topic.partitions
    ]
    return FetchableTopicResponse(topic=topic.topic, topic_id=topic.topic_id, partitions=answers)


async def handle(
    broker: BrokerContext, request: FetchRequest, context: RequestContext
) -> FetchResponse:
    clock, replica_id = broker.world.clock, _sender_of(request)
    by_id, now = context.version >= FIRST_VERSION_BY_ID, clock.now()
    if replica_id == CONSUMER:
        _clear_negative_epochs(request)
    session = broker.fetch_sessions.resolve(request, replica_id, by_id, now)
    if isinstance(session, ErrorCode):
        return FetchResponse(error_code=session)

    reading = FetchOperation(broker.replicas, session, request, context.version, context.hides)
    if replica_id != CONSUMER:
        context.on_followed = reading.complete_now
        context.connection.is_urgent, broker.follower_heard_at = True, now
    elif len(session.entries) > len(broker.replicas.replicas) + MAX_UNKNOWN_PARTITIONS:
        broker.fetch_sessions.forget(session)
        if request.session_epoch > OPEN:
            session.close()
            return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    deadline, waiting = now + request.max_wait_ms / 1000, request.max_wait_ms > 0
    try:
        ready = reading.read(arriving=True)
        while waiting and not ready:
            waiting = await context.pause(session.changed, deadline - clock.now())
            if session.request is not request:
                return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
            ready = reading.read(arriving=False)
        answers = reading.answers()
        if context.client_id == CONSOLE_CLIENT_ID:
            _note_console_reads(broker, answers)
        return _response(broker, session.session_id, answers, replica_id, context)
    finally:
        if not session.session_id:
            session.close()


def _response(
    broker: BrokerContext,
    session_id: int,
    answers: list[tuple[TopicReference, PartitionData]],
    replica_id: int,
    context: RequestContext,
) -> FetchResponse:
    by_topic: dict[TopicReference, list[PartitionData]] = {}
    hints = None
    for topic, answer in answers:
        by_topic.setdefault(topic, []).append(answer)
        if not answer.error_code:
            continue
        if replica_id == CONSUMER:
            answer.log_start_offset = -1
        if answer.error_code in UNKNOWN_PARTITION_ERRORS:
            answer.aborted_transactions = ()
        if answer.error_code in REDIRECTING_ERRORS and (
            context.version >= FIRST_VERSION_WITH_HINTS
        ):
            hints = hints or LeaderHints(broker.image, context.listener_name)
            if hint := hints.leader(topic, answer.partition_index):
                answer.current_leader = LeaderIdAndEpoch(leader_id=hint[0], leader_epoch=hint[1])
    return FetchResponse(
        session_id=session_id,
        responses=[
            FetchableTopicResponse(topic=topic, partitions=partitions)
            if isinstance(topic, str)
            else FetchableTopicResponse(topic_id=topic, partitions=partitions)
            for topic, partitions in by_topic.items()
        ],
        node_endpoints=[NodeEndpoint(**each) for each in hints.endpoints.values()] if hints else (),
    )


def _note_console_reads(
    broker: BrokerContext, answers: list[tuple[TopicReference, PartitionData]]
) -> None:
    for topic, answer in answers:
        if isinstance(topic, str) and (traffic := broker.replicas.host.metrics.topics.get(topic)):
            traffic.console_bytes_out += len(answer.records or b"")


def _sender_of(request: FetchRequest) -> int:
    state = request.replica_state
    return max(state.replica_id if state else request.replica_id, CONSUMER)


def _clear_negative_epochs(request: FetchRequest) -> None:
    """In a Fetch, Kafka takes any negative epoch for none."""
    for topic in request.topics:
        for wanted in topic.partitions:
            if wanted.current_leader_epoch < ANY_EPOCH:
                wanted.current_leader_epoch = ANY_EPOCH


HANDLER = ApiHandler(API, authorize, handle)
