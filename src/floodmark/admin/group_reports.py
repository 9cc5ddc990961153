"""Which groups there are, who is in them, and how far behind they are."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from floodmark.admin import topics
from floodmark.admin.connections import Connections, NotServed
from floodmark.admin.coordinators import Coordinator, Kind, Refused
from floodmark.admin.elections import by_topic
from floodmark.admin.groups import committed_offsets
from floodmark.admin.refusals import Denied, unknown
from floodmark.admin.survey import Place
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import (
    consumer_group_describe,
    describe_groups,
    list_groups,
)
from floodmark.protocol.offset_queries import LATEST

PATIENCE = 15.0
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
    assignment: list[Place]


@dataclass(frozen=True, slots=True)
class Position:
    topic: str
    partition: int
    offset: int | None
    end_offset: int | None
    lag: int | None


def coordinator_of(connections: Connections, group: str, patience: float = PATIENCE) -> Coordinator:
    return Coordinator(connections, Kind.GROUP, group, patience)


async def all_groups(connections: Connections, patience: float = PATIENCE) -> list[ListedGroup]:
    async def attempt() -> list[ListedGroup]:
        # Asking also renews the list of brokers.
        shards: Sequence[topics.PartitionDescription] = ()
        with suppress(Denied):
            shards = await topics.describe_topic(connections, OFFSETS_TOPIC) or ()
        if offline := [each.index for each in shards if each.leader not in connections.brokers]:
            raise topics.NotYet(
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
                raise topics.NotYet(
                    f"broker {broker_id}, at {address}, does not answer: {error}"
                ) from None
            if reply.error_code:
                raise topics.NotYet(f"{address} lists no groups: {error_name(reply.error_code)}")
            for each in reply.groups:
                found[each.group_id] = ListedGroup(each.group_id, each.group_state, each.group_type)
        return sorted(found.values())

    return await topics.patiently(attempt, patience)


async def existing_group(connections: Connections, name: str) -> ListedGroup:
    groups = {each.group: each for each in await all_groups(connections)}
    if name not in groups:
        raise unknown("group", name, groups)
    return groups[name]


async def members(group: Coordinator) -> list[Member]:
    try:
        return await _members_of_the_new_protocol(group)
    except (Refused, NotServed) as error:
        lacking = (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION)
        if isinstance(error, Refused) and error.code not in lacking:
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


async def positions(group: Coordinator, assigned: Iterable[Place] = ()) -> list[Position]:
    """A partition without a leader has no known end, and so no lag."""
    committed = await committed_offsets(group)
    found = []
    for topic, indexes in by_topic(sorted({*committed, *assigned})).items():
        described = await topics.describe_topic(group.connections, topic) or ()
        ends: dict[int, int] = {}
        for leader in {each.leader for each in described}:
            led = [each for each in described if each.leader == leader]
            with suppress(topics.NotYet, Unreachable):
                ends |= await topics.offsets_at(group.connections, topic, led, LATEST)
        for index in indexes:
            offset, end = committed.get((topic, index)), ends.get(index)
            lag = None if offset is None or end is None else max(end - offset, 0)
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
    return [
        Member(
            each.member_id,
            each.client_id,
            each.client_host,
            sorted(
                (topic.topic_name, index)
                for topic in (each.assignment.topic_partitions if each.assignment else ())
                for index in topic.partitions
            ),
        )
        for each in reply.groups[0].members
    ]


def _assigned(assignment: bytes) -> Iterator[Place]:
    """The bytes come from a client, and are empty during a rebalance: read what can be read."""
    with suppress(struct.error):
        [count], position = struct.unpack_from(">i", assignment, 2), 6
        for _ in range(count):
            [length] = struct.unpack_from(">H", assignment, position)
            name, size = struct.unpack_from(f">{length}sI", assignment, position + 2)
            indexes = struct.unpack_from(f">{size}i", assignment, position + length + 6)
            position += length + 6 + 4 * size
            yield from ((name.decode(errors="replace"), index) for index in indexes)
