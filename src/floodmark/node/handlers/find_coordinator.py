"""FindCoordinator. There are no groups or transactions, but clients probe for this request."""

from floodmark.network.server import Exchange
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.find_coordinator import (
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)

ERROR = ErrorCode.COORDINATOR_NOT_AVAILABLE
MESSAGE = "Floodmark has no consumer groups or transactions: assign partitions instead."


async def handle(request: FindCoordinatorRequest, _: Exchange) -> FindCoordinatorResponse:
    return FindCoordinatorResponse(
        error_code=ERROR,
        error_message=MESSAGE,
        node_id=-1,
        port=-1,
        coordinators=[
            Coordinator(key=key, node_id=-1, port=-1, error_code=ERROR, error_message=MESSAGE)
            for key in request.coordinator_keys
        ],
    )
