"""Which groups there are, who is in them, and how far behind they are."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from floodmark.admin.elections import by_topic
from floodmark.admin.share_groups import SHARE, share_members, share_offsets
from floodmark.admin.snapshot import TopicPartition
from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import (
    AuthorizationError,
    BrokerError,
    RetriableError,
    UnsupportedRequest,
    unknown,
)
from floodmark.client.group_offsets import committed_offsets
from floodmark.client.metadata import PartitionDescription, describe_topic
from floodmark.client.offsets import offsets_at
from floodmark.client.retries import with_retries
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import (
    consumer_group_describe,
    delete_groups,
    describe_groups,
    list_groups,
    share_group_describe,
)
from floodmark.protocol.offset_queries import LATEST

TIMEOUT = 15.0
LISTING_TIMEOUT = 5.0
_CONSUMERS = "consumer"


@dataclass(frozen=True, order=True, slots=True)
class ListedGroup:
    group: str
    state: str
    type: str


@dataclass(frozen=True, slots=True)
class Member:
    member_id: str
    client_id: str
    host: str
    assignment: list[TopicPartition]


@dataclass(frozen=True, slots=True)
class Position:
    topic: str
    partition: int
    offset: int | None
    end_offset: int | None
    lag: int | None


def coordinator_of(connections: Connections, group: str, timeout: float = TIMEOUT) -> Coordinator:
    return Coordinator(connections, Kind.GROUP, group, timeout)


async def all_groups(connections: Connections, timeout: float = TIMEOUT) -> list[ListedGroup]:
    async def attempt() -> list[ListedGroup]:
        # Asking also renews the list of brokers.
        shards: Sequence[PartitionDescription] = ()
        with suppress(AuthorizationError):
            shards = await describe_topic(connections, OFFSETS_TOPIC) or ()
        if offline := [each.index for each in shards if each.leader not in connections.brokers]:
            raise RetriableError(
                f"the groups in {OFFSETS_TOPIC}-{offline[0]} have no coordinator: it is offline"
            )
        found = {}
        for broker_id, address in list(connections.brokers.items()):
            request = list_groups.ListGroupsRequest()
            try:
                reply = await connections.request_at(
                    address, list_groups.API, request, LISTING_TIMEOUT
                )
            except Unreachable as error:
                raise RetriableError(
                    f"broker {broker_id}, at {address}, does not answer: {error}"
                ) from None
            if reply.error_code:
                raise RetriableError(f"{address} lists no groups: {error_name(reply.error_code)}")
            for each in reply.groups:
                found[each.group_id] = ListedGroup(each.group_id, each.group_state, each.group_type)
        return sorted(found.values())

    return await with_retries(attempt, timeout)


async def existing_group(connections: Connections, name: str) -> ListedGroup:
    groups = {each.group: each for each in await all_groups(connections)}
    if name not in groups:
        raise unknown("group", name, groups)
    return groups[name]


async def members(group: Coordinator, kind: str = "") -> list[Member]:
    if kind == SHARE:
        return list(map(_member, await share_members(group)))
    try:
        return await _members_of_the_new_protocol(group)
    except (BrokerError, UnsupportedRequest) as error:
        lacking = (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION)
        if isinstance(error, BrokerError) and error.code not in lacking:
            raise
    request = describe_groups.DescribeGroupsRequest(groups=[group.key])
    reply = await group.ask(
        describe_groups.API, 5, request, lambda reply: (each.error_code for each in reply.groups)
    )
    [found] = reply.groups
    return [
        Member(
            each.member_id,
            each.client_id,
            each.client_host,
            sorted(_assigned(bytes(each.member_assignment)))
            if found.protocol_type == _CONSUMERS
            else [],
        )
        for each in found.members
    ]


async def positions(
    group: Coordinator, assigned: Iterable[TopicPartition] = (), kind: str = ""
) -> list[Position]:
    """A partition without a leader has no known end, and so no lag."""
    shared = await share_offsets(group) if kind == SHARE else {}
    committed = (
        {key: each[0] for key, each in shared.items()}
        if kind == SHARE
        else await committed_offsets(group)
    )
    found = []
    for topic, indexes in by_topic(sorted({*committed, *assigned})).items():
        described = await describe_topic(group.connections, topic) or ()
        ends: dict[int, int] = {}
        for leader in {each.leader for each in described}:
            led = [each for each in described if each.leader == leader]
            with suppress(RetriableError, Unreachable):
                ends |= await offsets_at(group.connections, topic, led, LATEST)
        for index in indexes:
            offset, end = committed.get((topic, index)), ends.get(index)
            lag = None if offset is None or end is None else max(end - offset, 0)
            lag = shared[topic, index][1] if (topic, index) in shared else lag
            found.append(Position(topic, index, offset, end, lag))
    return found


def total_lag(found: Iterable[Position]) -> int | None:
    """None if the end of a partition with a commit is not known."""
    lags = [each.lag for each in found if each.offset is not None]
    return None if None in lags else sum(filter(None, lags))


async def _members_of_the_new_protocol(group: Coordinator) -> list[Member]:
    api = consumer_group_describe.API
    request = consumer_group_describe.ConsumerGroupDescribeRequest(group_ids=[group.key])
    reply = await group.ask(
        api, api.newest, request, lambda reply: (each.error_code for each in reply.groups)
    )
    return list(map(_member, reply.groups[0].members))


def _member(found: consumer_group_describe.Member | share_group_describe.Member) -> Member:
    topics = found.assignment.topic_partitions if found.assignment else ()
    assignment = sorted((topic.topic_name, index) for topic in topics for index in topic.partitions)
    return Member(found.member_id, found.client_id, found.client_host, assignment)


def _assigned(assignment: bytes) -> Iterator[TopicPartition]:
    """The bytes come from a client, and are empty during a rebalance: read what can be read."""
    with suppress(struct.error):
        [count], position = struct.unpack_from(">i", assignment, 2), 6
        for _ in range(count):
            [length] = struct.unpack_from(">H", assignment, position)
            name, size = struct.unpack_from(f">{length}sI", assignment, position + 2)
            indexes = struct.unpack_from(f">{size}i", assignment, position + length + 6)
            position += length + 6 + 4 * size
            yield from ((name.decode(errors="replace"), index) for index in indexes)


async def delete_group(group: Coordinator) -> None:
    request = delete_groups.DeleteGroupsRequest(groups_names=[group.key])
    await group.ask(
        delete_groups.API, 2, request, lambda reply: (each.error_code for each in reply.results)
    )
