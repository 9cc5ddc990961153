"""DescribeLogDirs: the size of each replica on this broker, and its disk's space."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.describe_log_dirs import (
    API,
    DescribeLogDirsPartition,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    DescribeLogDirsResult,
    DescribeLogDirsTopic,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    broker: BrokerContext, request: DescribeLogDirsRequest, _: RequestContext
) -> DescribeLogDirsResponse:
    asked = {(each.topic, index) for each in request.topics or () for index in each.partitions}
    by_topic: dict[str, list[DescribeLogDirsPartition]] = {}
    for (topic_id, index), replica in broker.replicas.replicas.items():
        topic = broker.image.topics.get(topic_id)
        if topic and (request.topics is None or (topic.name, index) in asked):
            by_topic.setdefault(topic.name, []).append(
                DescribeLogDirsPartition(partition_index=index, partition_size=replica.log.size)
            )
    total, usable = broker.world.disk.space(broker.config.log_dirs)
    result = DescribeLogDirsResult(
        log_dir=broker.config.log_dirs,
        topics=[
            DescribeLogDirsTopic(name=name, partitions=each) for name, each in by_topic.items()
        ],
        total_bytes=total,
        usable_bytes=usable,
    )
    return DescribeLogDirsResponse(results=[result])


HANDLER = ApiHandler(API, authorize, handle)
