"""ListTransactions: the transactional ids that this broker coordinates."""

from floodmark.coordination.patterns import whole_matcher
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.list_transactions import (
    API,
    ListTransactionsRequest,
    ListTransactionsResponse,
    TransactionState,
)
from floodmark.transactions.state import State

STATE_NAMES = {*State, "Dead", "PrepareEpochFence"}
"""Kafka has two more, which are valid in a filter."""


def _hide_transactions(rights: Rights, response: ListTransactionsResponse) -> None:
    response.transaction_states = [
        each
        for each in response.transaction_states
        if rights.has(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, each.transactional_id)
    ]


authorize = filter_response(_hide_transactions)


async def handle(
    broker: BrokerContext, request: ListTransactionsRequest, _: RequestContext
) -> ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    begun_before = broker.world.clock.wall_milliseconds() - request.duration_filter
    try:
        matches = (
            whole_matcher(request.transactional_id_pattern)
            if request.transactional_id_pattern
            else bool
        )
        shards = await broker.transactions.all()
    except ApiError as api_error:
        moved = api_error.code == ErrorCode.NOT_COORDINATOR
        return ListTransactionsResponse(
            error_code=ErrorCode.COORDINATOR_LOAD_IN_PROGRESS if moved else api_error.code
        )
    return ListTransactionsResponse(
        unknown_state_filters=sorted(states - STATE_NAMES),
        transaction_states=[
            TransactionState(
                transactional_id=name, producer_id=each.producer_id, transaction_state=each.state
            )
            for shard in shards
            for name, each in shard.transactions.items()
            if (not states or each.state in states)
            and (not producer_ids or each.producer_id in producer_ids)
            and (request.duration_filter < 0 or each.started_at < begun_before)
            and matches(name)
        ],
    )


HANDLER = ApiHandler(API, authorize, handle)
