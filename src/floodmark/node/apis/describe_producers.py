"""DescribeProducers: what a partition remembers of each producer."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.metadata import name_error
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_producers import (
    API,
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionResponse,
    ProducerState,
    TopicResponse,
)
from floodmark.storage.producers import SEQUENCE_MASK

authorize = authorize_each(
    "topics",
    "topics",
    lambda rights, _, topic: rights.topic(Operation.READ, topic.name),
    lambda topic, error: TopicResponse(
        name=topic.name,
        partitions=[
            PartitionResponse(partition_index=each, error_code=error)
            for each in topic.partition_indexes
        ],
    ),
)


async def handle(
    broker: BrokerContext, request: DescribeProducersRequest, _: RequestContext
) -> DescribeProducersResponse:
    def one(name: str, index: int) -> PartitionResponse:
        replica = name_error(name) or broker.replicas.find(name, b"", index)
        if isinstance(replica, ErrorCode):
            return PartitionResponse(partition_index=index, error_code=replica)
        states = [
            ProducerState(
                producer_id=producer_id,
                producer_epoch=each.epoch,
                last_sequence=(each.next_sequence - 1) & SEQUENCE_MASK if each.batches else -1,
                last_timestamp=each.batches[-1].max_timestamp
                if each.last_offset != each.marker_offset
                else each.last_seen,
                coordinator_epoch=each.coordinator_epoch,
                current_txn_start_offset=each.transaction_offset,
            )
            for producer_id, each in replica.log.producers.producers.items()
        ]
        return PartitionResponse(partition_index=index, active_producers=states)

    return DescribeProducersResponse(
        topics=[
            TopicResponse(
                name=topic.name,
                partitions=[
                    one(topic.name, index) for index in limit_duplicates(topic.partition_indexes)
                ],
            )
            for topic in limit_duplicates(request.topics, lambda each: each.name)
        ]
    )


HANDLER = ApiHandler(API, authorize, handle)
