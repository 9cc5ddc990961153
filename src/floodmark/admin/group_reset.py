"""Moves the offsets of a group that has no members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from floodmark.admin.group_reports import GroupReport, group_report
from floodmark.admin.groups import SHARE, ListedGroup, coordinator_of
from floodmark.admin.offset_reset import Target, target_offsets
from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator
from floodmark.client.group_offsets import commit_offsets
from floodmark.errors import FloodmarkError, UsageError
from floodmark.protocol.messages import alter_share_group_offsets as altering


@dataclass(frozen=True, slots=True)
class OffsetChange:
    topic: str
    partition: int
    old: int | None
    new: int


async def idle_group(connections: Connections, name: str) -> GroupReport:
    report = await group_report(connections, name)
    if (state := report.listed.state) != "Empty":
        raise FloodmarkError(f"group {name} has members (it is {state}): stop its consumers first")
    return report


async def movable_group(connections: Connections, name: str) -> GroupReport:
    report = await idle_group(connections, name)
    if report.job is not None:
        raise FloodmarkError(
            f"group {name} only shows the lag of a pipeline job, whose position is kept in its "
            f"checkpoint, {report.job.checkpoint}. To read from elsewhere, give the job a new "
            "checkpoint"
        )
    return report


async def plan_reset(
    connections: Connections,
    report: GroupReport,
    target: Target,
    topic: str | None = None,
    partition: int | None = None,
) -> list[OffsetChange]:
    old = report.offsets
    if not (names := [topic] if topic else sorted({name for name, _ in old})):
        raise UsageError(f"group {report.listed.group} has no offsets: give --topic")
    changes = []
    for name in names:
        new = await target_offsets(connections, name, partition, target, old)
        changes += [OffsetChange(name, index, old.get((name, index)), new[index]) for index in new]
    return changes


async def apply_reset(
    connections: Connections, group: ListedGroup, changes: Sequence[OffsetChange]
) -> None:
    move = _move_share_offsets if group.type == SHARE else commit_offsets
    for topic in dict.fromkeys(each.topic for each in changes):
        offsets = {each.partition: each.new for each in changes if each.topic == topic}
        await move(coordinator_of(connections, group.group), topic, offsets)


async def _move_share_offsets(group: Coordinator, topic: str, offsets: Mapping[int, int]) -> None:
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
