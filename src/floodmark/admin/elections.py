"""Asking the controller for new leaders."""

from collections.abc import Iterable

from floodmark.admin.snapshot import TopicPartition
from floodmark.admin.topics import CHANGE_TIMEOUT, CHANGE_TIMEOUT_MS
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import elect_leaders

_REASONS: dict[int, str] = {
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE: "its preferred leader is not in sync",
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE: "no replica is running",
}


def by_topic(topic_partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for topic, index in topic_partitions:
        grouped.setdefault(topic, []).append(index)
    return grouped


async def elect(
    connections: Connections, topic_partitions: Iterable[TopicPartition], *, forced: bool = False
) -> dict[TopicPartition, str]:
    """Return why, for each partition where it failed."""
    request = elect_leaders.ElectLeadersRequest(
        election_type=int(forced),
        topic_partitions=[
            elect_leaders.TopicPartitions(topic=topic, partitions=indexes)
            for topic, indexes in by_topic(topic_partitions).items()
        ],
        timeout_ms=CHANGE_TIMEOUT_MS,
    )
    reply = await connections.request_anywhere(elect_leaders.API, request, CHANGE_TIMEOUT)
    failures = {
        (topic.topic, each.partition_id): _REASONS.get(each.error_code)
        or each.error_message
        or error_name(each.error_code)
        for topic in reply.replica_election_results
        for each in topic.partition_result
        if each.error_code not in (ErrorCode.NONE, ErrorCode.ELECTION_NOT_NEEDED)
    }
    check_reply("elect leaders", reply.error_code, next(iter(failures.values()), None))
    return failures
