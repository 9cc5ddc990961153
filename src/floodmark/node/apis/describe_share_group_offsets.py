"""DescribeShareGroupOffsets: where a share group's window begins in each partition, and its lag."""

from typing import Any

from floodmark.groups.coordinator import GroupShard
from floodmark.groups.offsets import TopicPartition
from floodmark.groups.share.group import ShareGroup, StoredPartition
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.groups import check_group_id, run_on_group
from floodmark.node.authorization import Proceed, authorize_each, combined
from floodmark.node.broker_context import BrokerContext
from floodmark.node.end_offsets import end_offsets
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.describe_share_group_offsets import API
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest as Request,
)
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequestGroup as WantedGroup,
)
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponse as Response,
)
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponseGroup as Group,
)
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponsePartition as Partition,
)
from floodmark.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponseTopic as Topic,
)
from floodmark.protocol.schema import ZERO_ID


async def _hide_topics(rights: Rights, request: Request, proceed: Proceed) -> Any:
    rights.context.hides = lambda topic: not rights.sees(str(topic))
    return await proceed(request)


authorize = combined(
    authorize_each(
        "groups",
        "groups",
        lambda rights, _, each: rights.group(Operation.DESCRIBE, each.group_id),
        lambda each, error: Group(group_id=each.group_id, error_code=error),
    ),
    _hide_topics,
)


async def handle(broker: BrokerContext, request: Request, context: RequestContext) -> Response:
    async def one(wanted: WantedGroup) -> Group:
        try:
            return Group(group_id=wanted.group_id, topics=await _topics(broker, wanted, context))
        except ApiError as error:
            return Group(
                group_id=wanted.group_id, error_code=error.code, error_message=error.message
            )

    return Response(
        groups=[
            await one(each) for each in limit_duplicates(request.groups, lambda each: each.group_id)
        ]
    )


async def _topics(
    broker: BrokerContext, wanted: WantedGroup, context: RequestContext
) -> list[Topic]:
    def read(shard: GroupShard) -> dict[TopicPartition, StoredPartition]:
        group = shard.groups.get(wanted.group_id)
        return group.named_partitions() if isinstance(group, ShareGroup) else {}

    check_group_id(wanted.group_id)
    stored = await run_on_group(broker, wanted.group_id, read, writes=False)
    hides = context.hides or (lambda _: False)
    indexes: dict[str, list[int]] = {
        each.topic_name: list(each.partitions) for each in wanted.topics or ()
    }
    for name, index in sorted(stored) if wanted.topics is None else ():
        if not hides(name):
            indexes.setdefault(name, []).append(index)
    ends = await end_offsets(broker, (each for each in stored if each.topic in indexes))

    def partition(place: TopicPartition) -> Partition:
        answer = Partition(partition_index=place.partition, start_offset=-1)
        if hides(place.topic):
            answer.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        elif (found := stored.get(place)) and found.progress:
            answer.start_offset = found.progress.start
            answer.leader_epoch = max(found.leader_epoch, 0)
            answer.lag = found.progress.lag(ends[place]) if place in ends else -1
        return answer

    known = broker.image.topics_by_name
    return [
        Topic(
            topic_name=name,
            topic_id=known[name].topic_id if name in known and not hides(name) else ZERO_ID,
            partitions=[partition(TopicPartition(name, index)) for index in each],
        )
        for name, each in indexes.items()
    ]


HANDLER = ApiHandler(API, authorize, handle)
