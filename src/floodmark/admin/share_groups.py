"""A share group's members and offsets, which have requests of their own."""

from collections.abc import Mapping

from floodmark.client.coordinators import Coordinator
from floodmark.protocol.messages import alter_share_group_offsets as altering
from floodmark.protocol.messages import describe_share_group_offsets as describing
from floodmark.protocol.messages import share_group_describe

SHARE = "share"


async def share_members(group: Coordinator) -> list[share_group_describe.Member]:
    api = share_group_describe.API
    request = share_group_describe.ShareGroupDescribeRequest(group_ids=[group.key])
    reply = await group.ask(
        api, api.newest, request, lambda reply: (each.error_code for each in reply.groups)
    )
    return list(reply.groups[0].members)


async def share_offsets(group: Coordinator) -> dict[tuple[str, int], tuple[int, int | None]]:
    """Return each partition's first offset that is not done, and its lag if that is known."""
    wanted = describing.DescribeShareGroupOffsetsRequestGroup(group_id=group.key, topics=None)
    reply = await group.ask(
        describing.API,
        describing.API.newest,
        describing.DescribeShareGroupOffsetsRequest(groups=[wanted]),
        lambda reply: (each.error_code for each in reply.groups),
    )
    return {
        (topic.topic_name, each.partition_index): (
            each.start_offset,
            each.lag if each.lag >= 0 else None,
        )
        for topic in reply.groups[0].topics
        for each in topic.partitions
        if each.start_offset >= 0
    }


async def move_share_offsets(group: Coordinator, topic: str, offsets: Mapping[int, int]) -> None:
    partitions = [
        altering.AlterShareGroupOffsetsRequestPartition(partition_index=index, start_offset=offset)
        for index, offset in offsets.items()
    ]
    topics = [altering.AlterShareGroupOffsetsRequestTopic(topic_name=topic, partitions=partitions)]
    await group.ask(
        altering.API,
        altering.API.newest,
        altering.AlterShareGroupOffsetsRequest(group_id=group.key, topics=topics),
        lambda reply: (
            reply.error_code,
            *(each.error_code for one in reply.responses for each in one.partitions),
        ),
    )
