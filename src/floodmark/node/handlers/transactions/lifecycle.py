"""InitProducerId and EndTxn."""

from floodmark.coordination.shards import LONGEST_ID
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from floodmark.protocol.messages.init_producer_id import (
    InitProducerIdRequest,
    InitProducerIdResponse,
)
from floodmark.transactions import state
from floodmark.transactions.coordinator import TransactionShard, known
from floodmark.transactions.state import Transaction

FIRST_INIT_WITH_FENCED, FIRST_VERSION_WITH_FENCED = 4, 2
FIRST_END_THAT_RAISES_THE_EPOCH = 5


async def shard_of(context: Context, name: str) -> TransactionShard:
    if not name or len(name.encode()) > LONGEST_ID:
        raise Refusal(ErrorCode.INVALID_REQUEST)
    return await context.transactions.of(name)


def for_version(
    error: ErrorCode, version: int, first_with_fenced: int = FIRST_VERSION_WITH_FENCED
) -> ErrorCode:
    too_new = error == ErrorCode.PRODUCER_FENCED and version < first_with_fenced
    return ErrorCode.INVALID_PRODUCER_EPOCH if too_new else error


async def initialise(
    context: Context, request: InitProducerIdRequest, exchange: Exchange
) -> InitProducerIdResponse:
    try:
        if (request.producer_id == -1) != (request.producer_epoch == -1):
            raise Refusal(ErrorCode.INVALID_REQUEST)
        if request.transactional_id is None:
            await context.producer_ids.refill()
            producer = context.producer_ids.take(), 0
        else:
            producer = await _take_over(context, request.transactional_id, request)
    except Refusal as refusal:
        error = for_version(refusal.code, exchange.version, FIRST_INIT_WITH_FENCED)
        return InitProducerIdResponse(error_code=error, producer_epoch=-1)
    return InitProducerIdResponse(producer_id=producer[0], producer_epoch=producer[1])


async def _take_over(
    context: Context, name: str, request: InitProducerIdRequest
) -> tuple[int, int]:
    timeout_ms = request.transaction_timeout_ms
    if name and not 0 < timeout_ms <= context.config.transaction_max_timeout_ms:
        raise Refusal(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
    shard = await shard_of(context, name)
    if (
        name not in shard.transactions
        and len(shard.transactions) >= context.config.max_transactional_ids_per_partition
    ):
        raise Refusal(ErrorCode.POLICY_VIOLATION)
    claimed = None if request.producer_id == -1 else (request.producer_id, request.producer_epoch)
    while True:
        new = await shard.change(
            name, lambda old, now: state.initialise(old, claimed, timeout_ms, now, shard.ids.take)
        )
        if not new.is_ending:
            return new.producer


async def end(context: Context, request: EndTxnRequest, exchange: Exchange) -> EndTxnResponse:
    producer = request.producer_id, request.producer_epoch

    def decide(old: Transaction | None, now: int) -> Transaction:
        if exchange.version < FIRST_END_THAT_RAISES_THE_EPOCH:
            return state.end(known(old), producer, request.committed, now)
        return state.end_and_raise_epoch(
            known(old), producer, request.committed, now, context.producer_ids.take
        )

    try:
        shard = await shard_of(context, request.transactional_id)
        producer_id, epoch = (await shard.change(request.transactional_id, decide)).successor
    except Refusal as refusal:
        return EndTxnResponse(error_code=for_version(refusal.code, exchange.version))
    return EndTxnResponse(producer_id=producer_id, producer_epoch=epoch)
