"""A group's committed offsets. They can be changed only while it has no members."""

from collections.abc import Mapping, Sequence

from floodmark.admin.coordinators import Coordinator
from floodmark.protocol.messages import delete_groups, offset_commit, offset_fetch


async def commit_offsets(group: Coordinator, topic: str, offsets: Mapping[int, int]) -> None:
    partitions = [
        offset_commit.OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
        for index, offset in offsets.items()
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


async def committed_offsets(group: Coordinator) -> dict[tuple[str, int], int]:
    reply = await _fetch(group, offset_fetch.OffsetFetchRequest(group_id=group.key, topics=None))
    return {
        (one.name, each.partition_index): each.committed_offset
        for one in reply.topics
        for each in one.partitions
        if each.committed_offset >= 0
    }


async def committed_notes(
    group: Coordinator, topic: str, indexes: Sequence[int]
) -> Mapping[int, str]:
    """Return the metadata stored with each offset, once no transaction may change it."""
    wanted = offset_fetch.OffsetFetchRequestTopic(name=topic, partition_indexes=indexes)
    request = offset_fetch.OffsetFetchRequest(
        group_id=group.key, topics=[wanted], require_stable=True
    )
    return {
        each.partition_index: each.metadata
        for one in (await _fetch(group, request)).topics
        for each in one.partitions
        if each.metadata
    }


async def delete_group(group: Coordinator) -> None:
    request = delete_groups.DeleteGroupsRequest(groups_names=[group.key])
    await group.ask(
        delete_groups.API, 2, request, lambda reply: (each.error_code for each in reply.results)
    )


async def _fetch(
    group: Coordinator, request: offset_fetch.OffsetFetchRequest
) -> offset_fetch.OffsetFetchResponse:
    return await group.ask(
        offset_fetch.API,
        7,
        request,
        lambda reply: (
            reply.error_code,
            *(each.error_code for one in reply.topics for each in one.partitions),
        ),
    )
