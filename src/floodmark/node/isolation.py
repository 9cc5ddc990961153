"""Sends clients away from a leader that is cut off from the rest of the cluster.

It cannot learn that it has been replaced, and a client that stays hears only old metadata from it.
A lost quorum alone does not count, since a leader that its followers reach still commits (B10).
"""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from floodmark.network.request_context import CloseConnection, RequestContext
from floodmark.network.routes import Route
from floodmark.node.broker_context import BrokerContext
from floodmark.node.lifecycle import BrokerLifecycle
from floodmark.node.listeners import Listeners
from floodmark.protocol import messages
from floodmark.protocol.messages.fetch import FetchRequest
from floodmark.runtime.marks import Mark

logger = logging.getLogger(__name__)

CHECKS_PER_SESSION_TIMEOUT = 8
REFUSED = (
    *(messages.PRODUCE, messages.FETCH, messages.LIST_OFFSETS, messages.FIND_COORDINATOR),
    *(messages.HEARTBEAT, messages.CONSUMER_GROUP_HEARTBEAT, messages.OFFSET_COMMIT),
    *(messages.SHARE_FETCH, messages.SHARE_ACKNOWLEDGE, messages.SHARE_GROUP_HEARTBEAT),
)
"""What applications send. An operator's questions are still answered."""


async def watch_for_isolation(
    broker: BrokerContext, lifecycle: BrokerLifecycle, listeners: Listeners, routes: Sequence[Route]
) -> None:
    timeout = broker.config.broker_session_timeout_ms / 1000

    def hears_nobody() -> bool:
        heard_at = max(lifecycle.controller_heard_at, broker.follower_heard_at)
        return broker.world.clock.now() - heard_at > timeout

    def refusing(route: Route) -> Route:
        async def handle(request: Any, context: RequestContext) -> Any:
            if hears_nobody() and not (isinstance(request, FetchRequest) and request.replica_state):
                raise CloseConnection
            return await route.handler(request, context)

        return route._replace(handler=handle)

    while True:
        await asyncio.sleep(timeout / CHECKS_PER_SESSION_TIMEOUT)
        if hears_nobody() and _could_be_replaced(broker):
            logger.warning("hearing neither the controller nor a follower: sending clients away")
            Mark.B10_CLIENTS_SENT_AWAY.reach()
            listeners.add_routes([refusing(each) for each in routes if each.api in REFUSED])
            listeners.close_connections()
            while hears_nobody():
                await asyncio.sleep(timeout / CHECKS_PER_SESSION_TIMEOUT)
            listeners.add_routes(list(routes))


def _could_be_replaced(broker: BrokerContext) -> bool:
    return any(
        each.leadership and len(each.partition.isr + each.partition.elr) > 1
        for each in broker.replicas.replicas.values()
    )
