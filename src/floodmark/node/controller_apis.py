"""What a controller's listener tells the tools that bootstrap from it, beside its decisions."""

from dataclasses import dataclass
from functools import partial

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Image
from floodmark.network.request_context import RequestContext
from floodmark.network.routes import Route, route
from floodmark.node.apis import (
    describe_acls,
    describe_client_quotas,
    describe_configs,
    describe_user_scram_credentials,
)
from floodmark.node.apis.describe_cluster import BROKERS, CONTROLLERS
from floodmark.node.node_context import NodeContext
from floodmark.protocol.acls import ALL_CLUSTER_OPERATIONS
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import describe_cluster
from floodmark.raft.quorum import Quorum
from floodmark.raft.state import NO_VOTER

ELECTION_TIME = 5.0


@dataclass(frozen=True, slots=True)
class _Metadata:
    image: Image
    config: NodeConfig


def describing_routes(node: NodeContext) -> list[Route]:
    metadata = _Metadata(node.view.image, node.config)
    return [
        route(describe_cluster.API, partial(_describe_cluster, node.quorum)),
        *(
            route(each.HANDLER.api, partial(each.handle, metadata))
            for each in (
                describe_acls,
                describe_client_quotas,
                describe_configs,
                describe_user_scram_credentials,
            )
        ),
    ]


async def _describe_cluster(
    quorum: Quorum, request: describe_cluster.DescribeClusterRequest, _: RequestContext
) -> describe_cluster.DescribeClusterResponse:
    response = describe_cluster.DescribeClusterResponse(endpoint_type=CONTROLLERS)
    if request.endpoint_type == BROKERS:
        response.error_code = ErrorCode.MISMATCHED_ENDPOINT_TYPE
    elif request.endpoint_type != CONTROLLERS:
        response.error_code = ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
    else:
        # Java's client would not ask again if it were told of no controller.
        await quorum.state.changed.until(lambda: quorum.state.leader != NO_VOTER, ELECTION_TIME)
        response.cluster_id = quorum.identity.cluster_id or ""
        response.controller_id = quorum.state.leader
        response.brokers = [
            describe_cluster.DescribeClusterBroker(broker_id=node_id, host=host, port=port)
            for node_id, (host, port) in quorum.voters.addresses().items()
        ]
        if request.include_cluster_authorized_operations:
            response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS
    return response
