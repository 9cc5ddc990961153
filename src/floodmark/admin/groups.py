"""The committed offsets of a group that has no members."""

from collections.abc import Mapping, Sequence

from floodmark.admin.coordinators import Coordinator
from floodmark.protocol.messages import delete_groups, offset_commit, offset_fetch


async def commit_offsets(group: Coordinator, topic: str, offsets: Sequence[int]) -> None:
    partitions = [
        offset_commit.OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
        for index, offset in enumerate(offsets)
    ]
    request = offset_commit.OffsetCommitRequest(
        group_id=group.key,
        topics=[offset_commit.OffsetCommitRequestTopic(name=topic, partitions=partitions)],
    )
    await group.ask(
        offset_commit.API,
        8,
        request,
        lambda reply: (each.error_code for one in reply.topics for each in one.partitions),
    )


async def committed_notes(
    group: Coordinator, topic: str, indexes: Sequence[int]
) -> Mapping[int, str]:
    """Return the metadata stored with each offset, once no transaction may change it."""
    wanted = offset_fetch.OffsetFetchRequestTopic(name=topic, partition_indexes=indexes)
    request = offset_fetch.OffsetFetchRequest(
        group_id=group.key, topics=[wanted], require_stable=True
    )
    reply = await group.ask(
        offset_fetch.API,
        7,
        request,
        lambda reply: (
            reply.error_code,
            *(each.error_code for one in reply.topics for each in one.partitions),
        ),
    )
    return {
        each.partition_index: each.metadata
        for one in reply.topics
        for each in one.partitions
        if each.metadata
    }


async def delete_group(group: Coordinator) -> None:
    request = delete_groups.DeleteGroupsRequest(groups_names=[group.key])
    await group.ask(
        delete_groups.API, 2, request, lambda reply: (each.error_code for each in reply.results)
    )
