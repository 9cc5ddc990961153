"""DescribeQuorum, which only the quorum's leader can answer."""

from floodmark.metadata.names import METADATA_TOPIC
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_quorum import (
    API,
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    ResponsePartitionData,
    ResponseTopicData,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    broker: BrokerContext, request: DescribeQuorumRequest, _: RequestContext
) -> DescribeQuorumResponse:
    if [len(topic.partitions) for topic in request.topics] != [1]:
        return DescribeQuorumResponse(error_code=ErrorCode.INVALID_REQUEST)
    [topic] = request.topics
    if (topic.topic_name, index := topic.partitions[0].partition_index) != (METADATA_TOPIC, 0):
        unknown = ResponsePartitionData(
            partition_index=index, error_code=ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        )
        return DescribeQuorumResponse(
            topics=[ResponseTopicData(topic_name=topic.topic_name, partitions=[unknown])]
        )
    response = await broker.forwarder.describe_quorum(request)
    return response or DescribeQuorumResponse(error_code=ErrorCode.REQUEST_TIMED_OUT)


HANDLER = ApiHandler(API, authorize, handle)
