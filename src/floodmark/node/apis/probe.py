"""A private request: a voter asks which run of which broker is behind this port (B9).

A broker answers from the moment it listens, long before it serves anything else.
"""

from floodmark.network.request_context import RequestContext
from floodmark.network.routes import Route, route
from floodmark.node.authorization import authorize_cluster
from floodmark.protocol.acls import Operation
from floodmark.protocol.private import PROBE, ProbeRequest, ProbeResponse
from floodmark.raft.identity import ClusterIdentity

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


def probe_route(identity: ClusterIdentity, broker_id: int, incarnation: bytes) -> Route:
    async def handle(_: ProbeRequest, __: RequestContext) -> ProbeResponse:
        return ProbeResponse(
            cluster_id=identity.cluster_id, broker_id=broker_id, incarnation_id=incarnation
        )

    return route(PROBE, handle)
