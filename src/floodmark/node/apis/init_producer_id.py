"""InitProducerId: gives a producer its id, and fences an earlier one of its transactional id."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import (
    error_for_version,
    may_use_transactional_id,
    shard_of,
)
from floodmark.node.authorization import authorize_request
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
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
    broker: BrokerContext, request: InitProducerIdRequest, context: RequestContext
) -> InitProducerIdResponse:
    try:
        if (request.producer_id == -1) != (request.producer_epoch == -1):
            raise ApiError(ErrorCode.INVALID_REQUEST)
        if request.transactional_id is None:
            await broker.producer_ids.refill()
            producer = broker.producer_ids.take(), 0
        else:
            producer = await _take_over(broker, request.transactional_id, request)
    except ApiError as api_error:
        error = error_for_version(api_error.code, context.version, FIRST_VERSION_WITH_FENCED)
        return InitProducerIdResponse(error_code=error, producer_epoch=-1)
    return InitProducerIdResponse(producer_id=producer[0], producer_epoch=producer[1])


async def _take_over(
    broker: BrokerContext, name: str, request: InitProducerIdRequest
) -> tuple[int, int]:
    timeout_ms = request.transaction_timeout_ms
    if name and not 0 < timeout_ms <= broker.config.transaction_max_timeout_ms:
        raise ApiError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
    shard = await shard_of(broker, name)
    if (
        name not in shard.transactions
        and len(shard.transactions) >= broker.config.max_transactional_ids_per_partition
    ):
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    claimed = None if request.producer_id == -1 else (request.producer_id, request.producer_epoch)
    while True:
        new = await shard.change(
            name, lambda old, now: state.initialise(old, claimed, timeout_ms, now, shard.ids.take)
        )
        if not new.is_ending:
            return new.producer


HANDLER = ApiHandler(API, authorize, handle)
