"""FindCoordinator."""

import logging
from functools import lru_cache

from floodmark.coordination.shards import partition_for
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.auto_creation import create_missing
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.find_coordinator import (
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)

logger = logging.getLogger(__name__)

TOPICS = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}
FIRST_BATCHED_VERSION = 4


async def handle(
    context: Context, request: FindCoordinatorRequest, exchange: Exchange
) -> FindCoordinatorResponse:
    image, topic = context.image, TOPICS.get(request.key_type)
    problem = (
        await create_missing(context, [topic])
        if topic
        else "There are only groups and transactions."
    )
    if topic and problem:
        _warn_once(problem)

    def locate(key: str) -> Coordinator:
        place = partition_for(image, topic, key) if topic else None
        partition = image.partition(place) if place else None
        broker = image.brokers.get(partition.leader) if partition else None
        if broker is None or exchange.listener_name not in broker.endpoints:
            error = ErrorCode.COORDINATOR_NOT_AVAILABLE if topic else ErrorCode.INVALID_REQUEST
            return Coordinator(
                key=key, node_id=-1, port=-1, error_code=error, error_message=problem
            )
        host, port = broker.endpoints[exchange.listener_name]
        return Coordinator(key=key, node_id=broker.broker_id, host=host, port=port)

    if exchange.version >= FIRST_BATCHED_VERSION:
        return FindCoordinatorResponse(
            coordinators=[locate(key) for key in request.coordinator_keys]
        )
    found = locate(request.key)
    return FindCoordinatorResponse(
        error_code=found.error_code,
        error_message=found.error_message,
        node_id=found.node_id,
        host=found.host,
        port=found.port,
    )


@lru_cache(maxsize=4)
def _warn_once(problem: str) -> None:
    # Clients retry for ever, and few of them show the reason.
    logger.warning("%s", problem)
