"""ShareFetch: takes a member's acknowledgements, and waits until it can lock records for it."""

from collections.abc import Iterable

from floodmark.groups.share.partition import Acquired, SharePartition, Wish
from floodmark.groups.share.sessions import ShareSession
from floodmark.groups.share.window import Span
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.leader_hints import LeaderHints
from floodmark.node.apis.common.shares import (
    Acknowledgements,
    authorize,
    batches_in,
    check_readable,
    check_sender,
    leader_of,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.share_fetch import (
    API,
    AcquiredRecords,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
    ShareFetchableTopicResponse,
    ShareFetchRequest,
    ShareFetchResponse,
)
from floodmark.protocol.shares import (
    CLOSING,
    OPENING,
    RECORD_LIMIT,
)

MAX_UNKNOWN_PARTITIONS = 1000
MAX_BYTES = 16 * 1024 * 1024
"""All of it is checked and copied in one step of the event loop."""

Outcomes = dict[PartitionKey, tuple[SharePartition, Acquired] | ApiError]


async def handle(
    broker: BrokerContext, request: ShareFetchRequest, context: RequestContext
) -> ShareFetchResponse:
    try:
        session = _session(broker, request, context)
    except ApiError as api_error:
        return ShareFetchResponse(error_code=api_error.code, error_message=api_error.message)
    acknowledgements, outcomes = Acknowledgements(broker, session, request, context), Outcomes()
    if request.share_session_epoch == CLOSING:
        broker.shares.close(session)
    elif request.max_records > 0 and request.max_bytes > 0:
        clock, waiting = broker.world.clock, True
        deadline = clock.now() + request.max_wait_ms / 1000
        while (
            not (outcomes := _acquire(broker, session, request, context))
            and waiting
            and session.partitions
        ):
            waiting = (
                await context.pause(session.changed, deadline - clock.now())
                and clock.now() < deadline
            )
    errors = await acknowledgements.errors()
    for key, outcome in outcomes.items():
        if not isinstance(outcome, ApiError) and not await outcome[0].stored():
            outcomes[key] = ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    return _response(broker, request, context, outcomes, errors)


def _session(
    broker: BrokerContext, request: ShareFetchRequest, context: RequestContext
) -> ShareSession:
    check_sender(broker, request)
    names, asked = (request.group_id or "", request.member_id or ""), batches_in(request)
    if request.is_renew_ack and any(
        (request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records)
    ):
        raise ApiError(ErrorCode.INVALID_REQUEST, "A request that renews locks fetches nothing.")
    if request.share_session_epoch != OPENING:
        session = broker.shares.resume(*names, request.share_session_epoch)
    elif any(asked.values()):
        raise ApiError(ErrorCode.INVALID_REQUEST, "A session's first request acknowledges nothing.")
    else:
        session = broker.shares.open(*names, context.connection)
    for key in asked:
        session.partitions.setdefault(key, None)
    for topic in request.forgotten_topics_data:
        for index in topic.partitions:
            session.forget((topic.topic_id, index))
    if len(session.partitions) > len(broker.replicas.replicas) + MAX_UNKNOWN_PARTITIONS:
        broker.shares.close(session)
        raise ApiError(ErrorCode.SHARE_SESSION_NOT_FOUND)
    return session


def _acquire(
    broker: BrokerContext,
    session: ShareSession,
    request: ShareFetchRequest,
    context: RequestContext,
) -> Outcomes:
    outcomes = Outcomes()
    size = min(request.max_bytes, broker.config.fetch_max_bytes, MAX_BYTES)
    wish = Wish(
        session.member_id,
        request.max_records,
        size,
        request.share_acquire_mode == RECORD_LIMIT,
        True,
    )
    for key in list(session.partitions):
        try:
            check_readable(context, key)
            acquired = (partition := broker.shares.to_read(session, key)).acquire(wish)
        except ApiError as api_error:
            outcomes[key] = api_error
            continue
        if acquired.spans:
            outcomes[key] = partition, acquired
            # To the back of both lines, so that no partition and no member is passed over for ever.
            session.partitions[key] = session.partitions.pop(key)
            partition.readers[session.changed] = partition.readers.pop(session.changed)
            records = sum(each.stop - each.start for each in acquired.spans)
            size = sum(map(len, acquired.batches))
            wish = wish._replace(
                records=wish.records - records, size=wish.size - size, is_first=False
            )
            if acquired.ends_the_fetch or wish.records <= 0 or wish.size <= 0:
                break
    return outcomes


def _response(
    broker: BrokerContext,
    request: ShareFetchRequest,
    context: RequestContext,
    outcomes: Outcomes,
    errors: dict[PartitionKey, ApiError],
) -> ShareFetchResponse:
    hints = LeaderHints(broker.image, context.listener_name)
    by_topic = dict[bytes, list[PartitionData]]()
    for key in dict.fromkeys([*batches_in(request), *outcomes]):
        answer, outcome = PartitionData(partition_index=key[1]), outcomes.get(key)
        if isinstance(outcome, ApiError):
            answer.error_code, answer.error_message = outcome.code, outcome.message
        elif outcome is not None:
            answer.records = b"".join(outcome[1].batches)
            answer.acquired_records = _joined(outcome[1].spans)
        if error := errors.get(key):
            answer.acknowledge_error_code = error.code
            answer.acknowledge_error_message = error.message
        answer.current_leader = LeaderIdAndEpoch(
            **leader_of(hints, key, answer.error_code, answer.acknowledge_error_code)
        )
        by_topic.setdefault(key[0], []).append(answer)
    return ShareFetchResponse(
        acquisition_lock_timeout_ms=broker.image.group_config(
            request.group_id or ""
        ).share_record_lock_duration_ms,
        responses=[
            ShareFetchableTopicResponse(topic_id=key, partitions=each)
            for key, each in by_topic.items()
        ],
        node_endpoints=[NodeEndpoint(**each) for each in hints.endpoints.values()],
    )


def _joined(spans: Iterable[Span]) -> list[AcquiredRecords]:
    runs: list[AcquiredRecords] = []
    for each in spans:
        if runs and (runs[-1].last_offset + 1, runs[-1].delivery_count) == (
            each.start,
            each.deliveries,
        ):
            runs[-1].last_offset = each.stop - 1
        else:
            runs.append(
                AcquiredRecords(
                    first_offset=each.start,
                    last_offset=each.stop - 1,
                    delivery_count=each.deliveries,
                )
            )
    return runs


HANDLER = ApiHandler(API, authorize, handle)
