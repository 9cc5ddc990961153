"""Puts each handler behind its guard. One that has none cannot be served."""

import logging
from collections.abc import Iterable
from typing import Any

from floodmark.metadata.view import MetadataView
from floodmark.network.exchange import Exchange
from floodmark.network.routes import Route
from floodmark.node.access import cluster, groups, offsets, records, topics, transactions
from floodmark.node.access.guards import Guard, Needs, on_cluster
from floodmark.node.access.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.runtime.notices import Notices

BROKER_NEEDS: Needs = {
    api: guard
    for module in (cluster, groups, offsets, records, topics, transactions)
    for api, guard in module.NEEDS.items()
}
VOTER_NEED = on_cluster(Operation.CLUSTER_ACTION)
"""Only nodes talk to a voter. What a broker passes on for a client, it has checked itself."""


def guarded(view: MetadataView, routes: Iterable[Route], *, of_a_voter: bool) -> list[Route]:
    pairs = [(each, VOTER_NEED if of_a_voter else BROKER_NEEDS[each.api]) for each in routes]
    if view.image.node_file.authorizer_class_name is None:
        return [each for each, _ in pairs]
    denials = Notices(__name__, logging.INFO)

    def behind(guard: Guard, route: Route) -> Route:
        async def handle(request: Any, exchange: Exchange) -> Any:
            rights = Rights(view, exchange, denials)
            return await guard(rights, request, lambda allowed: route.handler(allowed, exchange))

        return route._replace(handler=handle)

    return [behind(guard, each) for each, guard in pairs]
