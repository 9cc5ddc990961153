"""EndTxn: commits or aborts a transaction."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import (
    error_for_version,
    may_use_transactional_id,
    shard_of,
)
from floodmark.node.authorization import authorize_request
from floodmark.node.context import Context
from floodmark.protocol.errors import Refusal
from floodmark.protocol.messages.end_txn import API, EndTxnRequest, EndTxnResponse
from floodmark.transactions import state
from floodmark.transactions.coordinator import known
from floodmark.transactions.state import Transaction

FIRST_VERSION_THAT_RAISES_THE_EPOCH = 5

authorize = authorize_request(may_use_transactional_id)


async def handle(context: Context, request: EndTxnRequest, exchange: Exchange) -> EndTxnResponse:
    producer = request.producer_id, request.producer_epoch

    def decide(old: Transaction | None, now: int) -> Transaction:
        if exchange.version < FIRST_VERSION_THAT_RAISES_THE_EPOCH:
            return state.end(known(old), producer, request.committed, now)
        return state.end_and_raise_epoch(
            known(old), producer, request.committed, now, context.producer_ids.take
        )

    try:
        shard = await shard_of(context, request.transactional_id)
        producer_id, epoch = (await shard.change(request.transactional_id, decide)).successor
    except Refusal as refusal:
        return EndTxnResponse(error_code=error_for_version(refusal.code, exchange.version))
    return EndTxnResponse(producer_id=producer_id, producer_epoch=epoch)


HANDLER = ApiHandler(API, authorize, handle)
