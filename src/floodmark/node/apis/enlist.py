"""A private request: a leader has the coordinator add or verify its partitions (X4)."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import add_to_transaction
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol import private
from floodmark.protocol.acls import Operation

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


async def handle(
    broker: BrokerContext, request: private.EnlistRequest, _: RequestContext
) -> private.EnlistResponse:
    topic_partitions = list(zip(request.topics, request.partitions, strict=False))
    producer = request.producer_id, request.producer_epoch
    return await add_to_transaction(
        broker, request.transactional_id, producer, topic_partitions, request.verify_only
    )


HANDLER = ApiHandler(private.ENLIST, authorize, handle)
