"""One task of an audit: a range of one partition, on all its replicas."""

import asyncio
from dataclasses import dataclass
from itertools import combinations

from floodmark.client.connections import Connections
from floodmark.pipeline.jobs.audit.cursor import Cursor, Deleted, Unreadable
from floodmark.protocol.batch import Header, locate_records, record_bytes
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.errors import ApiError
from floodmark.protocol.messages import fetch
from floodmark.runtime.world import Address

Batch = tuple[Header, memoryview]


@dataclass(frozen=True, slots=True)
class Span:
    bootstrap_servers: str
    topic: str
    topic_id: bytes
    partition: int
    offsets: range
    replicas: dict[int, Address]
    compacted: bool
    timeout: float


@dataclass(frozen=True, order=True, slots=True)
class Finding:
    topic: str
    partition: int
    offset: int
    brokers: tuple[int, ...]
    problem: str

    def __str__(self) -> str:
        who = " and ".join(map(str, self.brokers))
        subject = f"brokers {who}" if len(self.brokers) > 1 else f"broker {who}"
        return f"{self.topic}-{self.partition}, offset {self.offset}: {subject} {self.problem}"


def compare(span: Span) -> list[Finding]:
    return asyncio.run(_compare(span))


async def _compare(span: Span) -> list[Finding]:
    connections, findings = Connections(span.bootstrap_servers), list[Finding]()
    wanted = fetch.FetchTopic(
        topic=span.topic,
        topic_id=span.topic_id,
        partitions=[fetch.FetchPartition(partition=span.partition)],
    )
    cursors = {
        broker: Cursor(connections, address, wanted, span.timeout)
        for broker, address in span.replicas.items()
    }
    offset, differing = span.offsets.start, set[tuple[int, ...]]()
    try:
        while cursors and offset < span.offsets.stop:
            heads: dict[int, Batch] = {}
            try:
                for broker in list(cursors):
                    heads[broker] = await cursors[broker].batch_at(offset)
            except Deleted as deleted:
                offset = deleted.start_offset
                continue
            except Unreadable as error:
                findings.append(Finding(span.topic, span.partition, offset, (broker,), str(error)))
                del cursors[broker]
                continue
            for pair in combinations(sorted(heads), 2):
                if (
                    pair not in differing
                    and (where := _difference(heads[pair[0]], heads[pair[1]], span.compacted))
                    is not None
                ):
                    differing.add(pair)
                    findings.append(Finding(span.topic, span.partition, where, pair, "differ"))
            offset = min(header.end_offset for header, _ in heads.values())
    finally:
        connections.close()
    return findings


def _difference(one: Batch, other: Batch, compacted: bool) -> int | None:
    # As bytes, since comparing views goes element by element.
    if one[1].tobytes() == other[1].tobytes():
        return None
    try:
        first, second = _records(*one), _records(*other)
    except (ApiError, ValueError, IndexError):
        return min(one[0].base_offset, other[0].base_offset)
    # Replicas compact at their own pace, so only the offsets that both hold can be compared.
    offsets = first.keys() & second.keys() if compacted else first.keys() | second.keys()
    unequal = (offset for offset in sorted(offsets) if first.get(offset) != second.get(offset))
    return next(unequal, None if compacted else min(one[0].base_offset, other[0].base_offset))


def _records(header: Header, batch: memoryview) -> dict[int, tuple[object, ...]]:
    writer = (header.leader_epoch, header.producer_id, header.producer_epoch, header.base_sequence)
    located = locate_records(header, record_bytes(header, batch, Decompressor()))
    return {record.offset: (*writer, record.timestamp, bytes(data)) for record, data in located}
