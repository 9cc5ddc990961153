"""AddOffsetsToTxn: adds the partition that holds a group's offsets to a transaction."""

from floodmark.coordination.shards import partition_for
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.auto_creation import create_missing
from floodmark.node.apis.common.transactions import (
    add_to_transaction,
    error_for_version,
    may_use_transactional_id,
)
from floodmark.node.authorization import authorize_request
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.add_offsets_to_txn import (
    API,
    AddOffsetsToTxnRequest,
    AddOffsetsToTxnResponse,
)

authorize = authorize_request(
    lambda rights, request: (
        may_use_transactional_id(rights, request) or rights.group(Operation.READ, request.group_id)
    )
)


async def handle(
    broker: BrokerContext, request: AddOffsetsToTxnRequest, context: RequestContext
) -> AddOffsetsToTxnResponse:
    await create_missing(broker, [OFFSETS_TOPIC])
    if (key := partition_for(broker.image, OFFSETS_TOPIC, request.group_id)) is None:
        return AddOffsetsToTxnResponse(error_code=ErrorCode.COORDINATOR_NOT_AVAILABLE)
    producer = request.producer_id, request.producer_epoch
    added = await add_to_transaction(
        broker, request.transactional_id, producer, [(OFFSETS_TOPIC, key[1])], False
    )
    return AddOffsetsToTxnResponse(
        error_code=error_for_version(ErrorCode(added.error_codes[0]), context.version)
    )


HANDLER = ApiHandler(API, authorize, handle)
