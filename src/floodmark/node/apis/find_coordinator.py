"""FindCoordinator: the leader of the partition that holds a group or a transactional id."""

import logging
from functools import lru_cache
from typing import Any

from floodmark.coordination.shards import partition_for
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.auto_creation import create_missing
from floodmark.node.authorization import Proceed, authorize_each, authorize_request
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.find_coordinator import (
    API,
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)

logger = logging.getLogger(__name__)

TOPICS = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}
FIRST_BATCHED_VERSION = 4


def _may_find(rights: Rights, request: FindCoordinatorRequest, key: str) -> ErrorCode:
    return (rights.transaction if request.key_type == 1 else rights.group)(Operation.DESCRIBE, key)


_authorize_key = authorize_request(
    lambda rights, request: _may_find(rights, request, request.key), node_id=-1, port=-1
)

_authorize_keys = authorize_each(
    "coordinator_keys",
    "coordinators",
    _may_find,
    lambda key, error: Coordinator(key=key, node_id=-1, port=-1, error_code=error),
)


async def authorize(rights: Rights, request: FindCoordinatorRequest, proceed: Proceed) -> Any:
    if rights.context.version < FIRST_BATCHED_VERSION:
        return await _authorize_key(rights, request, proceed)
    if not request.coordinator_keys:
        # The handler would create the coordinators' topic.
        return FindCoordinatorResponse()
    return await _authorize_keys(rights, request, proceed)


async def handle(
    broker: BrokerContext, request: FindCoordinatorRequest, context: RequestContext
) -> FindCoordinatorResponse:
    image, topic = broker.image, TOPICS.get(request.key_type)
    problem = (
        await create_missing(broker, [topic])
        if topic
        else "There are only groups and transactions."
    )
    if topic and problem:
        _warn_once(problem)

    def locate(key: str) -> Coordinator:
        topic_partition = partition_for(image, topic, key) if topic else None
        partition = image.partition(topic_partition) if topic_partition else None
        registration = image.brokers.get(partition.leader) if partition else None
        if registration is None or context.listener_name not in registration.endpoints:
            error = ErrorCode.COORDINATOR_NOT_AVAILABLE if topic else ErrorCode.INVALID_REQUEST
            return Coordinator(
                key=key, node_id=-1, port=-1, error_code=error, error_message=problem
            )
        host, port = registration.endpoints[context.listener_name]
        return Coordinator(key=key, node_id=registration.broker_id, host=host, port=port)

    if context.version >= FIRST_BATCHED_VERSION:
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


HANDLER = ApiHandler(API, authorize, handle)
