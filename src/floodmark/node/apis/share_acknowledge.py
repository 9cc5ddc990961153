"""ShareAcknowledge: a member accepts, releases, rejects or renews records that it holds."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.leader_hints import LeaderHints
from floodmark.node.apis.common.shares import (
    Acknowledgements,
    authorize,
    batches_in,
    check_sender,
    leader_of,
)
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.share_acknowledge import (
    API,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
    ShareAcknowledgeTopicResponse,
)
from floodmark.protocol.shares import (
    CLOSING,
    OPENING,
)


async def handle(
    broker: BrokerContext, request: ShareAcknowledgeRequest, context: RequestContext
) -> ShareAcknowledgeResponse:
    group_id, epoch = request.group_id or "", request.share_session_epoch
    try:
        check_sender(broker, request)
        if epoch == OPENING:
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH)
        session = broker.shares.resume(group_id, request.member_id or "", epoch)
    except ApiError as api_error:
        return ShareAcknowledgeResponse(error_code=api_error.code, error_message=api_error.message)
    acknowledgements = Acknowledgements(broker, session, request, context)
    if epoch == CLOSING:
        broker.shares.close(session)
    errors = await acknowledgements.errors()
    hints = LeaderHints(broker.image, context.listener_name)
    by_topic: dict[bytes, list[PartitionData]] = {}
    for key in batches_in(request):
        error = errors.get(key) or ApiError(ErrorCode.NONE)
        by_topic.setdefault(key[0], []).append(
            PartitionData(
                partition_index=key[1],
                error_code=error.code,
                error_message=error.message,
                current_leader=LeaderIdAndEpoch(**leader_of(hints, key, error.code)),
            )
        )
    return ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=broker.image.group_config(
            group_id
        ).share_record_lock_duration_ms,
        responses=[
            ShareAcknowledgeTopicResponse(topic_id=key, partitions=each)
            for key, each in by_topic.items()
        ],
        node_endpoints=[NodeEndpoint(**each) for each in hints.endpoints.values()],
    )


HANDLER = ApiHandler(API, authorize, handle)
