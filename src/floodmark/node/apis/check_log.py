"""A private request: a replica in trouble asks whether this one can read some offsets (D3, D4)."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.private import CHECK_LOG, CheckLogRequest, CheckLogResponse

SLICE_BYTES = 4 * 1024 * 1024

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


async def handle(
    broker: BrokerContext, request: CheckLogRequest, _: RequestContext
) -> CheckLogResponse:
    replica = broker.replicas.find(None, request.topic_id, request.partition_index)
    if isinstance(replica, ErrorCode):
        return CheckLogResponse(error_code=replica)
    log, damage = replica.log, replica.health.damage
    offset = max(request.offset, log.start_offset)
    end_offset = min(request.end_offset, log.end_offset)
    if replica.health.damage_at(offset, end_offset):
        return CheckLogResponse(error_code=ErrorCode.CORRUPT_MESSAGE)
    if offset < end_offset:
        try:
            offset = replica.check(offset, SLICE_BYTES).end_offset
        except ApiError as api_error:
            return CheckLogResponse(error_code=api_error.code)
        if offset >= end_offset:
            # This may be about to become the only copy.
            await log.flush()
    return CheckLogResponse(
        next_offset=offset if offset < end_offset else request.end_offset,
        has_damage=bool(damage),
        disk_is_full=replica.host.reserve.disk_is_full,
    )


HANDLER = ApiHandler(CHECK_LOG, authorize, handle)
