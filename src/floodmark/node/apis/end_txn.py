"""EndTxn: commits or aborts a transaction."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import (
    error_for_version,
    may_use_transactional_id,
    shard_of,
)
from floodmark.node.authorization import authorize_request
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError
from floodmark.protocol.messages.end_txn import API, EndTxnRequest, EndTxnResponse
from floodmark.transactions import state
from floodmark.transactions.coordinator import known
from floodmark.transactions.state import Transaction

FIRST_VERSION_THAT_RAISES_THE_EPOCH = 5

authorize = authorize_request(may_use_transactional_id)


async def handle(
    broker: BrokerContext, request: EndTxnRequest, context: RequestContext
) -> EndTxnResponse:
    producer = request.producer_id, request.producer_epoch

    def decide(old: Transaction | None, now: int) -> Transaction:
        if context.version < FIRST_VERSION_THAT_RAISES_THE_EPOCH:
            return state.end(known(old), producer, request.committed, now)
        return state.end_and_raise_epoch(
            known(old), producer, request.committed, now, broker.producer_ids.take
        )

    try:
        shard = await shard_of(broker, request.transactional_id)
        producer_id, epoch = (await shard.change(request.transactional_id, decide)).successor
    except ApiError as api_error:
        return EndTxnResponse(error_code=error_for_version(api_error.code, context.version))
    return EndTxnResponse(producer_id=producer_id, producer_epoch=epoch)


HANDLER = ApiHandler(API, authorize, handle)
