"""What one request costs, and what a node holds, at one size and at ten times that."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from statistics import median
from time import time
from typing import cast

from benchmarks.deployment import NODES, TIMEOUT, Deployment, Floodmark
from benchmarks.measures import Scale
from benchmarks.workloads.bulk import LARGE_BATCH, write
from benchmarks.writer import PARTITIONS, VALUE
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.group_offsets import commit_offsets
from floodmark.client.metadata import leader_address
from floodmark.client.partition_writer import PartitionWriter
from floodmark.network.client import request_frame
from floodmark.protocol.batch import build_batch
from floodmark.protocol.messages import fetch
from floodmark.runtime.world import Address

GROWTH = 10
ROUNDS, REQUESTS = 7, 500
HOUR_MS = 3_600_000


class Subject:
    """A cluster, and the one partition whose writes are measured."""

    def __init__(self, held: ExitStack) -> None:
        self.held, self.nodes = held, Deployment(Floodmark(), held)
        self.nodes.start(*NODES)
        self.admin = self.nodes.admin
        self.topic = self.nodes.create_topic(1, {"segment.ms": str(HOUR_MS), "retention.ms": "-1"})
        self.leader: Address = self.admin.run(leader_address(self.admin.connections, self.topic, 0))
        self._writer = PartitionWriter(self.admin.connections, self.topic, 0, TIMEOUT)

    def write(self, hours_ago: int = 0, producer_id: int = -1, records: int = 1) -> None:
        timestamp, first = round(1000 * time()) - hours_ago * HOUR_MS, min(producer_id, 0)
        batch = build_batch(
            [VALUE] * records,
            timestamp,
            producer_id=producer_id,
            producer_epoch=first,
            base_sequence=first,
        )
        self.admin.run(self._writer.write([batch]))

    def commit(self, group: int = 0) -> None:
        coordinator = Coordinator(self.admin.connections, Kind.GROUP, f"group{group}", TIMEOUT)
        self.admin.run(commit_offsets(coordinator, self.topic, {0: 0}))

    def microseconds_for(self, request: Callable[[], None]) -> float:
        before = self.nodes.processor_seconds()
        for _ in range(REQUESTS):
            request()
        return 1e6 * (self.nodes.processor_seconds() - before) / REQUESTS


def add_partitions(subject: Subject, count: int) -> None:
    subject.nodes.create_topic(count)


def add_connections(subject: Subject, count: int) -> None:
    for _ in range(count):
        subject.held.enter_context(socket.create_connection(subject.leader))


def add_segments(subject: Subject, count: int) -> None:
    for number in range(count):
        subject.write(hours_ago=2 * (count - number))


def add_producers(subject: Subject, count: int) -> None:
    for number in range(count):
        subject.write(producer_id=number)


def add_groups(subject: Subject, count: int) -> None:
    for number in range(count):
        subject.commit(number)


def add_megabytes(subject: Subject, count: int) -> None:
    topic = subject.nodes.create_topic(PARTITIONS)
    write(subject.nodes, topic, 1000 * count, LARGE_BATCH, timed=False)


def add_unread_fetches(subject: Subject, count: int) -> None:
    subject.write(records=50)
    wanted = fetch.FetchPartition(partition_max_bytes=LARGE_BATCH)
    request = fetch.FetchRequest(
        topics=[fetch.FetchTopic(topic=subject.topic, partitions=[wanted])]
    )
    frame = request_frame(fetch.API, 12, 0, request)
    link = subject.held.enter_context(socket.create_connection(subject.leader, timeout=1))
    # The node stops reading too, so not all of them need get through.
    with suppress(TimeoutError):
        link.sendall(b"".join(cast(list[bytes], frame)) * count)
    subject.write()


@dataclass(frozen=True)
class Case:
    title: str
    size: int
    grow: Callable[[Subject, int], None]
    measure: Callable[[Subject], float]


def _write_cost(subject: Subject) -> float:
    return subject.microseconds_for(subject.write)


def _commit_cost(subject: Subject) -> float:
    return subject.microseconds_for(subject.commit)


def _memory(subject: Subject) -> float:
    return subject.nodes.largest_resident_bytes() / 1e6


CASES = (
    Case("A write beside {:,} idle partitions, µs", 300, add_partitions, _write_cost),
    Case("A write beside {:,} connections, µs", 300, add_connections, _write_cost),
    Case("A write to a log of {:,} segments, µs", 200, add_segments, _write_cost),
    Case("A write to a log of {:,} producers, µs", 1000, add_producers, _write_cost),
    Case("A commit beside {:,} groups, µs", 500, add_groups, _commit_cost),
    Case("Memory with {:,} MB of log, MB", 300, add_megabytes, _memory),
    Case("Memory with {:,} replies left unread, MB", 1000, add_unread_fetches, _memory),
)


def table(scale: Scale) -> Iterator[str]:
    yield "| Median | At that size | At ten times that | Ratio |"
    yield "|-|-|-|-|"
    for case in CASES:
        with ExitStack() as held:
            size, subjects = scale.of(case.size), (Subject(held), Subject(held))
            case.grow(subjects[0], size)
            case.grow(subjects[1], size * GROWTH)
            rounds = [list(map(case.measure, subjects)) for _ in range(scale.of(ROUNDS))]
        small, large = map(median, zip(*rounds, strict=True))
        yield f"| {case.title.format(size)} | {small:.0f} | {large:.0f} | {large / small:.2f} |"
