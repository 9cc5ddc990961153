"""A private request: a coordinator has leaders append a transaction's marker (X3)."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.markers import write_markers
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol import private
from floodmark.protocol.acls import Operation
from floodmark.protocol.markers import Marker

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


async def handle(
    broker: BrokerContext, request: private.WriteMarkersRequest, _: RequestContext
) -> private.WriteMarkersResponse:
    marker = Marker(
        request.producer_id, request.producer_epoch, request.committed, request.coordinator_epoch
    )
    targets = [
        (broker.replicas.find(None, each.topic_id, each.partition_index), each.leader_epoch)
        for each in request.targets
    ]
    return private.WriteMarkersResponse(
        error_codes=await write_markers(broker, marker, request.serial, targets)
    )


HANDLER = ApiHandler(private.WRITE_MARKERS, authorize, handle)
