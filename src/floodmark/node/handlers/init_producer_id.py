"""InitProducerId, for idempotent producers."""

from floodmark.network.server import Exchange
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import allocate_producer_ids
from floodmark.protocol.messages.init_producer_id import (
    InitProducerIdRequest,
    InitProducerIdResponse,
)

ALLOCATION_TIMEOUT_MS = 5000


class InitProducerIdHandler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unused = range(0)

    async def __call__(self, request: InitProducerIdRequest, _: Exchange) -> InitProducerIdResponse:
        error = ErrorCode.NONE
        if request.transactional_id == "" or (request.producer_id < 0) != (
            request.producer_epoch < 0
        ):
            error = ErrorCode.INVALID_REQUEST
        elif request.transactional_id is not None:
            error = ErrorCode.COORDINATOR_NOT_AVAILABLE
        elif not self._unused and not await self._allocate():
            error = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        if error:
            return InitProducerIdResponse(error_code=error, producer_epoch=-1)
        producer_id, self._unused = self._unused[0], self._unused[1:]
        return InitProducerIdResponse(producer_id=producer_id, producer_epoch=0)

    async def _allocate(self) -> bool:
        context = self._context
        request = allocate_producer_ids.AllocateProducerIdsRequest(
            broker_id=context.config.node_id, broker_epoch=context.replicas.host.broker_epoch
        )
        block = await context.forwarder.forward(
            allocate_producer_ids.API, request, ALLOCATION_TIMEOUT_MS
        )
        if block is not None and not block.error_code:
            start = block.producer_id_start
            self._unused = range(start, start + block.producer_id_len)
        return bool(self._unused)
