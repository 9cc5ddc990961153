"""A private request: a leader has the coordinator add or verify its partitions (X4)."""

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import add_to_transaction
from floodmark.node.authorization import authorize_cluster
from floodmark.node.context import Context
from floodmark.protocol import private
from floodmark.protocol.acls import Operation

authorize = authorize_cluster(Operation.CLUSTER_ACTION)


async def handle(
    context: Context, request: private.EnlistRequest, _: Exchange
) -> private.EnlistResponse:
    places = list(zip(request.topics, request.partitions, strict=False))
    producer = request.producer_id, request.producer_epoch
    return await add_to_transaction(
        context, request.transactional_id, producer, places, request.verify_only
    )


HANDLER = ApiHandler(private.ENLIST, authorize, handle)
