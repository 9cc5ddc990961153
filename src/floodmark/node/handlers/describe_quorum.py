"""DescribeQuorum, which only the quorum's leader can answer."""

from floodmark.network.server import Exchange
from floodmark.node.context import Context
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    DescribeQuorumResponse,
)


async def handle(
    context: Context, request: DescribeQuorumRequest, _: Exchange
) -> DescribeQuorumResponse:
    if [len(topic.partitions) for topic in request.topics] != [1]:
        return DescribeQuorumResponse(error_code=ErrorCode.INVALID_REQUEST)
    response = await context.forwarder.describe_quorum(request)
    return response or DescribeQuorumResponse(error_code=ErrorCode.REQUEST_TIMED_OUT)
