"""WriteTxnMarkers, by which an operator aborts a hanging transaction."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.markers import write_markers
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.markers import Marker
from floodmark.protocol.messages.write_txn_markers import (
    API,
    WritableTxnMarker,
    WritableTxnMarkerPartitionResult,
    WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from floodmark.protocol.schema import Message
from floodmark.replication.replica import ANY_EPOCH, Replica
from floodmark.transactions.state import LAST_EPOCH

EPOCH_PER_TRANSACTION = 2


def _may_mark(rights: Rights, *_: object) -> ErrorCode:
    if rights.has(Operation.ALTER, Resource.CLUSTER):
        return ErrorCode.NONE
    return rights.cluster(Operation.CLUSTER_ACTION)


def _error_response(marker: WritableTxnMarker, error: ErrorCode) -> Message:
    topics = [
        WritableTxnMarkerTopicResult(
            name=topic.name,
            partitions=[
                WritableTxnMarkerPartitionResult(partition_index=index, error_code=error)
                for index in topic.partition_indexes
            ],
        )
        for topic in marker.topics
    ]
    return WritableTxnMarkerResult(producer_id=marker.producer_id, topics=topics)


authorize = authorize_each("markers", "markers", _may_mark, _error_response)


async def handle(
    broker: BrokerContext, request: WriteTxnMarkersRequest, _: RequestContext
) -> WriteTxnMarkersResponse:
    def find(asked: WritableTxnMarker, name: str, index: int) -> Replica | ErrorCode:
        replica = broker.replicas.find(name, b"", index)
        producer = (asked.producer_id, asked.producer_epoch)
        if min(producer) < 0:
            return ErrorCode.INVALID_REQUEST
        if replica is ErrorCode.NOT_LEADER_OR_FOLLOWER:
            # Here alone, Kafka calls a partition unknown if it has no replica of it.
            return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        raises_epoch = (
            asked.transaction_version >= EPOCH_PER_TRANSACTION
            and asked.producer_epoch <= LAST_EPOCH
        )
        if (
            raises_epoch
            and isinstance(replica, Replica)
            and replica.log.producers.in_transaction(*producer)
        ):
            return ErrorCode.INVALID_PRODUCER_EPOCH
        return replica

    async def one(asked: WritableTxnMarker) -> WritableTxnMarkerResult:
        marker = Marker(
            asked.producer_id,
            asked.producer_epoch,
            asked.transaction_result,
            asked.coordinator_epoch,
        )
        targets = [
            (find(asked, topic.name, index), ANY_EPOCH)
            for topic in asked.topics
            for index in topic.partition_indexes
        ]
        errors = iter(await write_markers(broker, marker, None, targets))
        return WritableTxnMarkerResult(
            producer_id=asked.producer_id,
            topics=[
                WritableTxnMarkerTopicResult(
                    name=topic.name,
                    partitions=[
                        WritableTxnMarkerPartitionResult(
                            partition_index=index, error_code=next(errors)
                        )
                        for index in topic.partition_indexes
                    ],
                )
                for topic in asked.topics
            ],
        )

    return WriteTxnMarkersResponse(markers=[await one(each) for each in request.markers])


HANDLER = ApiHandler(API, authorize, handle)
