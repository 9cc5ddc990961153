"""A group's committed offsets. They can be changed only while it has no members."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from floodmark.client.coordinators import Coordinator
from floodmark.protocol.messages import offset_commit, offset_fetch

SINK_PREFIX = "floodmark-sink-"
"""Such a group has no readers: a job keeps the number of its last batch in it."""
_CHECKPOINT, _REJECTS, _ACTIVE = "floodmark checkpoint: ", "\nrejects: ", "\nactive at: "
# Well within the brokers' offset.metadata.max.bytes.
_MAX_PATH_LENGTH = 900


class JobNote(NamedTuple):
    """A pipeline job shows its position as a group's offsets, with this as their metadata."""

    checkpoint: str
    rejects: str = ""
    """How many records it has set aside, and where."""
    active_ms: int = 0
    """When it last started or ended a batch."""

    def __str__(self) -> str:
        checkpoint, rejects = self.checkpoint[-_MAX_PATH_LENGTH:], self.rejects[:_MAX_PATH_LENGTH]
        return f"{_CHECKPOINT}{checkpoint}{_REJECTS}{rejects}{_ACTIVE}{self.active_ms}"


def job_note_among(metadata: Iterable[str | None]) -> JobNote | None:
    for text in metadata:
        if text and text.startswith(_CHECKPOINT):
            rest, _, active = text.removeprefix(_CHECKPOINT).partition(_ACTIVE)
            checkpoint, _, rejects = rest.partition(_REJECTS)
            return JobNote(checkpoint, rejects, int(active) if active.isdecimal() else 0)
    return None


async def commit_offsets(
    group: Coordinator, topic: str, offsets: Mapping[int, int], metadata: str = ""
) -> None:
    partitions = [
        offset_commit.OffsetCommitRequestPartition(
            partition_index=index, committed_offset=offset, committed_metadata=metadata
        )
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


async def committed_metadata(group: Coordinator, topic: str) -> str | None:
    """Return what is stored with partition 0's offset, once no transaction may change it."""
    wanted = offset_fetch.OffsetFetchRequestTopic(name=topic, partition_indexes=[0])
    request = offset_fetch.OffsetFetchRequest(
        group_id=group.key, topics=[wanted], require_stable=True
    )
    reply = await _fetch(group, request)
    return next((each.metadata for one in reply.topics for each in one.partitions), None) or None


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
