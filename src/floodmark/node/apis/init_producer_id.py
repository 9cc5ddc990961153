"""InitProducerId: gives a producer its id, and fences an earlier one of its transactional id."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import (
    error_for_version,
    may_use_transactional_id,
    shard_of,
)
from floodmark.node.authorization import authorize_request
from floodmark.node.context import Context
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.init_producer_id import (
    API,
    InitProducerIdRequest,
    InitProducerIdResponse,
)
from floodmark.transactions import state

FIRST_VERSION_WITH_FENCED = 4


def _may_have_an_id(rights: Rights, request: InitProducerIdRequest) -> ErrorCode:
    if request.transactional_id is not None:
        return may_use_transactional_id(rights, request)
    if rights.has_on_some(Operation.WRITE, Resource.TOPIC):
        return ErrorCode.NONE
    return rights.cluster(Operation.IDEMPOTENT_WRITE)


authorize = authorize_request(_may_have_an_id, producer_epoch=-1)


async def handle(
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
        error = error_for_version(refusal.code, exchange.version, FIRST_VERSION_WITH_FENCED)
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


HANDLER = ApiHandler(API, authorize, handle)
