"""Who is in each group, and how far behind it is.

Each broker is asked about all of its groups at once, so the number of requests does not grow with
theirs.
"""

import asyncio
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from floodmark.admin.groups import SHARE, TIMEOUT, ListedGroup, check_listed, listings
from floodmark.admin.settings import group_setting
from floodmark.admin.snapshot import TopicPartition
from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_allowed, unknown
from floodmark.client.group_offsets import JobNote, job_note_among
from floodmark.client.offsets import known_offsets
from floodmark.client.retries import with_retries
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import (
    consumer_group_describe,
    describe_groups,
    offset_fetch,
    share_group_describe,
)
from floodmark.protocol.messages import describe_share_group_offsets as share_offsets
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.world import Address

REQUEST_TIMEOUT = 5.0
_LAST_FETCH_BY_NAME = 9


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
    """None if the group has committed none. All of the partition then waits."""
    end_offset: int | None
    lag: int | None
    """None if the partition's leader does not answer, or the offset is beyond the end."""

    @property
    def is_beyond_end(self) -> bool:
        """Its consumer will go by auto.offset.reset, and skip or repeat records."""
        return self.end_offset is not None and (self.offset or 0) > self.end_offset


@dataclass(slots=True)
class GroupReport:
    listed: ListedGroup
    members: list[Member] = field(default_factory=list)
    offsets: dict[TopicPartition, int] = field(default_factory=dict)
    positions: list[Position] = field(default_factory=list)
    share_lags: dict[TopicPartition, int | None] = field(default_factory=dict)
    """A share group may be done with records beyond its offset, so the brokers count its lag."""
    skips_the_past: bool = False
    """It is a share group that begins at the end of a partition that it has never read."""
    job: JobNote | None = None
    error_code: int = 0
    """Of its coordinator, which then has not told all."""

    @property
    def lag(self) -> int | None:
        return None if self.error_code else total_lag(self.positions)


def total_lag(positions: Sequence[Position]) -> int | None:
    lags = [each.lag for each in positions]
    return None if None in lags else sum(filter(None, lags))


async def group_reports(
    connections: Connections, timeout: float, only: str | None = None
) -> tuple[list[GroupReport], list[str]]:
    """Return the groups, and why others may be missing. It waits for no election."""
    listed, gaps = await listings(connections, timeout)
    reports = {
        address: [GroupReport(each) for each in groups if only in (None, each.group)]
        for address, groups in listed.items()
    }

    async def visit(address: Address) -> list[GroupReport]:
        try:
            await _Coordinator(connections, address, timeout, reports[address]).fill_in()
        except Unreachable as error:
            gaps.append(f"the broker at {address} does not answer: {error}")
            return []
        return reports[address]

    # A coordinator that is cut off may still list the groups that another has taken over.
    visited = (each for found in await asyncio.gather(*map(visit, reports)) for each in found)
    by_name = {each.listed.group: each for each in sorted(visited, key=lambda r: not r.error_code)}
    found = [by_name[name] for name in sorted(by_name)]
    await _add_positions(connections, found, timeout)
    return found, gaps


async def group_report(connections: Connections, name: str) -> GroupReport:
    async def attempt() -> GroupReport:
        found, gaps = await group_reports(connections, REQUEST_TIMEOUT, name)
        if not found:
            check_listed(gaps)
            listed, _ = await listings(connections, REQUEST_TIMEOUT)
            raise unknown("group", name, (each.group for one in listed.values() for each in one))
        if code := found[0].error_code:
            check_allowed(f"describe group {name}", code)
            raise RetriableError(f"group {name}: {error_name(code)}")
        return found[0]

    return await with_retries(attempt, TIMEOUT)


async def _add_positions(
    connections: Connections, reports: Sequence[GroupReport], timeout: float
) -> None:
    def topics_of(report: GroupReport) -> set[str]:
        assigned = (key for member in report.members for key in member.assignment)
        return {topic for topic, _ in (*report.offsets, *assigned)}

    spans = await known_offsets(connections, set().union(*map(topics_of, reports)), timeout)
    for report in reports:
        for topic in sorted(topics_of(report)):
            for index, span in enumerate(spans.get(topic, ())):
                report.positions.append(_position(report, (topic, index), span))


def _position(report: GroupReport, key: TopicPartition, span: range | None) -> Position:
    offset = report.offsets.get(key)
    if span is None:
        return Position(*key, offset, None, None)
    if offset is None:
        return Position(*key, None, span.stop, 0 if report.skips_the_past else len(span))
    lag = report.share_lags.get(key, span.stop - offset if offset <= span.stop else None)
    return Position(*key, offset, span.stop, lag)


class _Coordinator:
    def __init__(
        self, connections: Connections, address: Address, timeout: float, groups: list[GroupReport]
    ) -> None:
        self._connections, self._address, self._timeout = connections, address, timeout
        self._groups = {each.listed.group: each for each in groups}

    async def fill_in(self) -> None:
        listed = [each.listed for each in self._groups.values()]
        active = [each for each in listed if each.state != "Empty"]
        steps = (
            (self._read_offsets, [each for each in listed if each.type != SHARE]),
            (self._read_share_offsets, [each for each in listed if each.type == SHARE]),
            (self._read_classic_members, [each for each in active if each.type == "classic"]),
            (self._read_consumer_members, [each for each in active if each.type == "consumer"]),
            (self._read_share_members, [each for each in active if each.type == SHARE]),
        )
        for read, groups in steps:
            if groups:
                await read([each.group for each in groups])

    async def _ask(
        self, api: Api[Request, Response], request: Request, newest: int | None = None
    ) -> Response:
        return await self._connections.request_at(
            self._address, api, request, self._timeout, newest
        )

    def _report(self, name: str, error_code: int) -> GroupReport:
        report = self._groups[name]
        report.error_code = report.error_code or error_code
        return report

    async def _read_offsets(self, names: list[str]) -> None:
        groups = [
            offset_fetch.OffsetFetchRequestGroup(group_id=each, topics=None) for each in names
        ]
        request = offset_fetch.OffsetFetchRequest(groups=groups)
        for group in (await self._ask(offset_fetch.API, request, _LAST_FETCH_BY_NAME)).groups:
            report = self._report(group.group_id, group.error_code)
            commits = [(topic.name, each) for topic in group.topics for each in topic.partitions]
            report.job = job_note_among(each.metadata for _, each in commits)
            for topic, each in commits:
                if each.committed_offset >= 0:
                    report.offsets[topic, each.partition_index] = each.committed_offset

    async def _read_share_offsets(self, names: list[str]) -> None:
        groups = [
            share_offsets.DescribeShareGroupOffsetsRequestGroup(group_id=each, topics=None)
            for each in names
        ]
        request = share_offsets.DescribeShareGroupOffsetsRequest(groups=groups)
        resets = await group_setting(self._connections, names, "share.auto.offset.reset")
        for group in (await self._ask(share_offsets.API, request)).groups:
            report = self._report(group.group_id, group.error_code)
            report.skips_the_past = resets.get(group.group_id) == "latest"
            for topic in group.topics:
                for each in (each for each in topic.partitions if each.start_offset >= 0):
                    key = topic.topic_name, each.partition_index
                    report.offsets[key] = each.start_offset
                    report.share_lags[key] = each.lag if each.lag >= 0 else None

    async def _read_classic_members(self, names: list[str]) -> None:
        request = describe_groups.DescribeGroupsRequest(groups=names)
        for group in (await self._ask(describe_groups.API, request)).groups:
            are_consumers = group.protocol_type == "consumer"
            self._report(group.group_id, group.error_code).members = [
                Member(
                    each.member_id,
                    each.client_id,
                    each.client_host,
                    sorted(_assigned(bytes(each.member_assignment))) if are_consumers else [],
                )
                for each in group.members
            ]

    async def _read_consumer_members(self, names: list[str]) -> None:
        request = consumer_group_describe.ConsumerGroupDescribeRequest(group_ids=names)
        for group in (await self._ask(consumer_group_describe.API, request)).groups:
            self._report(group.group_id, group.error_code).members = [*map(_member, group.members)]

    async def _read_share_members(self, names: list[str]) -> None:
        request = share_group_describe.ShareGroupDescribeRequest(group_ids=names)
        for group in (await self._ask(share_group_describe.API, request)).groups:
            self._report(group.group_id, group.error_code).members = [*map(_member, group.members)]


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
