"""Fetch."""

from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.hints import REDIRECTING_ERRORS, LeaderHints
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import (
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from floodmark.replication.reading import Reading
from floodmark.replication.replica import ANY_EPOCH
from floodmark.replication.sessions import OPEN, SessionCache, TopicReference

FIRST_VERSION_BY_ID = 13
FIRST_VERSION_WITH_HINTS = 16
CONSUMER = -1
MOST_STRANGE_PARTITIONS = 1000
"""How many more partitions a consumer's session may list than the broker has."""
UNKNOWN_PLACES = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID)


class FetchHandler:
    def __init__(self, context: Context) -> None:
        self._context = context
        slots = context.config.max_incremental_fetch_session_cache_slots
        self._sessions = SessionCache(slots, context.world.random)

    async def __call__(self, request: FetchRequest, exchange: Exchange) -> FetchResponse:
        clock, replica_id = self._context.world.clock, sender_of(request)
        by_id, now = exchange.version >= FIRST_VERSION_BY_ID, clock.now()
        if replica_id == CONSUMER:
            _clear_negative_epochs(request)
        session = self._sessions.resolve(request, replica_id, by_id, now)
        if isinstance(session, ErrorCode):
            return FetchResponse(error_code=session)

        reading = Reading(
            self._context.replicas, session, request, exchange.version, exchange.hides
        )
        if replica_id != CONSUMER:
            exchange.on_followed = reading.hurry
        elif len(session.entries) > len(self._context.replicas.replicas) + MOST_STRANGE_PARTITIONS:
            self._sessions.forget(session)
            if request.session_epoch > OPEN:
                session.close()
                return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        deadline, waiting = now + request.max_wait_ms / 1000, request.max_wait_ms > 0
        try:
            ready = reading.look(arriving=True)
            while waiting and not ready:
                waiting = await exchange.pause(session.news, deadline - clock.now())
                if session.request is not request:
                    return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
                ready = reading.look(arriving=False)
            return self._response(session.session_id, reading.answers(), replica_id, exchange)
        finally:
            if not session.session_id:
                session.close()

    def _response(
        self,
        session_id: int,
        answers: list[tuple[TopicReference, PartitionData]],
        replica_id: int,
        exchange: Exchange,
    ) -> FetchResponse:
        by_topic: dict[TopicReference, list[PartitionData]] = {}
        hints = None
        for topic, answer in answers:
            by_topic.setdefault(topic, []).append(answer)
            if not answer.error_code:
                continue
            if replica_id == CONSUMER:
                answer.log_start_offset = -1
            if answer.error_code in UNKNOWN_PLACES:
                answer.aborted_transactions = ()
            if answer.error_code in REDIRECTING_ERRORS and (
                exchange.version >= FIRST_VERSION_WITH_HINTS
            ):
                hints = hints or LeaderHints(self._context.image, exchange.listener_name)
                if hint := hints.leader(topic, answer.partition_index):
                    answer.current_leader = LeaderIdAndEpoch(
                        leader_id=hint[0], leader_epoch=hint[1]
                    )
        return FetchResponse(
            session_id=session_id,
            responses=[
                FetchableTopicResponse(topic=topic, partitions=partitions)
                if isinstance(topic, str)
                else FetchableTopicResponse(topic_id=topic, partitions=partitions)
                for topic, partitions in by_topic.items()
            ],
            node_endpoints=[NodeEndpoint(**each) for each in hints.endpoints.values()]
            if hints
            else (),
        )


def sender_of(request: FetchRequest) -> int:
    state = request.replica_state
    return max(state.replica_id if state else request.replica_id, CONSUMER)


def _clear_negative_epochs(request: FetchRequest) -> None:
    """In a Fetch, Kafka takes any negative epoch for none."""
    for topic in request.topics:
        for wanted in topic.partitions:
            if wanted.current_leader_epoch < ANY_EPOCH:
                wanted.current_leader_epoch = ANY_EPOCH
