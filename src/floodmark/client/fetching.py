"""Reads records as a consumer without a group does."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError, RetriableError, check_allowed
from floodmark.client.metadata import existing_topic, leader_address
from floodmark.client.partition_writer import FETCH_VERSION, PASSING
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.errors import FloodmarkError
from floodmark.protocol import batch as batches
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import fetch, share_fetch
from floodmark.protocol.varint import read_signed
from floodmark.runtime.world import FileRange

PARTITION_BYTES = 1024 * 1024
REPLY_BYTES = 8 * PARTITION_BYTES
MAX_EXPANDED_BYTES = 4 * PARTITION_BYTES


class ConsumerRecord(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes | None, bytes | None]]

    @property
    def size(self) -> int:
        parts = (self.key, self.value, *(each for pair in self.headers for each in pair))
        return sum(map(len, filter(None, parts)))


async def read_some(
    connections: Connections,
    topic: str,
    positions: Mapping[int, int],
    *,
    committed: bool,
    wait_ms: int = 0,
    stops: Mapping[int, int] | None = None,
) -> tuple[list[ConsumerRecord], dict[int, int]]:
    """Fetch once from each leader. Return what came, and the positions after it.

    With `stops`, the batches that follow those offsets are not opened. Nor are more than
    expand to a few megabytes for each partition.
    """
    described = await existing_topic(connections, topic)
    by_leader: dict[int, list[fetch.FetchPartition]] = {}
    for index, position in positions.items():
        if (leader := described[index].leader) not in connections.brokers:
            continue
        by_leader.setdefault(leader, []).append(
            fetch.FetchPartition(
                partition=index, fetch_offset=position, partition_max_bytes=PARTITION_BYTES
            )
        )
    if not by_leader:
        raise RetriableError(f"{topic}-{min(positions)} has no leader")
    messages: list[ConsumerRecord] = []
    after, brokers = dict(positions), connections.brokers
    for leader, partitions in by_leader.items():
        request = fetch.FetchRequest(
            max_wait_ms=0 if messages else wait_ms // len(by_leader),
            min_bytes=1,
            max_bytes=REPLY_BYTES,
            isolation_level=int(committed),
            topics=[fetch.FetchTopic(topic=topic, partitions=partitions)],
        )
        reply = await connections.request_at(
            brokers[leader], fetch.API, request, REQUEST_TIMEOUT, FETCH_VERSION
        )
        for answer in (each for one in reply.responses for each in one.partitions):
            index, size = answer.partition_index, 0
            _check(topic, positions[index], answer)
            for header, found in _batches(topic, answer):
                messages += [each for each in found if each.offset >= positions[index]]
                after[index] = header.end_offset
                if stops:
                    size += sum(each.size for each in found)
                    if after[index] >= stops[index] or size > MAX_EXPANDED_BYTES:
                        break
    return messages, after


async def read_partition(
    connections: Connections,
    topic: str,
    index: int,
    offsets: range,
    timeout: float,
    *,
    committed: bool = False,
) -> list[ConsumerRecord]:
    """Return these records, and any that came with them."""
    messages: list[ConsumerRecord] = []
    position = offsets.start

    async def advance() -> int:
        found, after = await read_some(connections, topic, {index: position}, committed=committed)
        if after[index] == position:
            raise RetriableError(f"{topic}-{index} gives no records at offset {position}")
        messages.extend(found)
        return after[index]

    while position < offsets.stop:
        position = await with_retries(advance, timeout)
    return messages


async def fetch_batches(
    connections: Connections, topic: str, index: int, offset: int, max_bytes: int = PARTITION_BYTES
) -> list[tuple[batches.Header, memoryview]]:
    """Return at least the batch that holds or follows an offset, committed or not, as stored."""
    wanted = fetch.FetchPartition(
        partition=index, fetch_offset=offset, partition_max_bytes=max_bytes
    )
    request = fetch.FetchRequest(topics=[fetch.FetchTopic(topic=topic, partitions=[wanted])])
    leader = await leader_address(connections, topic, index)
    reply = await connections.request_at(leader, fetch.API, request, REQUEST_TIMEOUT, FETCH_VERSION)
    [answer] = reply.responses[0].partitions
    _check(topic, offset, answer)
    if not (found := list(intact_batches(topic, answer))):
        raise RetriableError(f"{topic}-{index} gives no records at offset {offset}")
    return found


def _check(topic: str, offset: int, answer: fetch.PartitionData) -> None:
    partition = f"{topic}-{answer.partition_index}"
    if answer.error_code in PASSING:
        raise RetriableError(f"{partition}: {error_name(answer.error_code)}")
    check_allowed(f"read topic {topic}", answer.error_code)
    if answer.error_code:
        damaged = answer.error_code == ErrorCode.CORRUPT_MESSAGE
        hint = f"floodmark explain {topic} names the damaged offsets" if damaged else None
        raise BrokerError(f"reading {partition} at offset {offset}", answer.error_code, hint)


def intact_batches(
    topic: str, answer: fetch.PartitionData | share_fetch.PartitionData
) -> Iterator[tuple[batches.Header, memoryview]]:
    assert not isinstance(answer.records, FileRange)
    for header, batch in batches.split_batches(bytes(answer.records or b"")):
        if not batches.is_intact(header, batch):
            where = f"{topic}-{answer.partition_index} at offset {header.base_offset}"
            raise FloodmarkError(f"the batch of {where} is corrupt")
        yield header, batch


def _batches(
    topic: str, answer: fetch.PartitionData
) -> Iterator[tuple[batches.Header, list[ConsumerRecord]]]:
    """Yield each batch, without records if it is a marker or was aborted."""
    coming = sorted(answer.aborted_transactions or (), key=lambda each: -each.first_offset)
    aborting, decompressor = set(), Decompressor()
    for header, batch in intact_batches(topic, answer):
        while coming and coming[-1].first_offset < header.end_offset:
            aborting.add(coming.pop().producer_id)
        if header.attributes & batches.CONTROL:
            aborting.discard(header.producer_id)
            yield header, []
        elif header.attributes & batches.TRANSACTIONAL and header.producer_id in aborting:
            yield header, []
        else:
            yield header, list(records_in(answer.partition_index, header, batch, decompressor))


def records_in(
    index: int, header: batches.Header, batch: memoryview, decompressor: Decompressor | None = None
) -> Iterator[ConsumerRecord]:
    data = batches.record_bytes(header, batch, decompressor or Decompressor())
    for record, whole in batches.locate_records(header, data):
        yield ConsumerRecord(index, *record, _headers(whole))


def _headers(record: memoryview) -> list[tuple[bytes | None, bytes | None]]:
    position = read_signed(record, 0)[1] + 1

    def number() -> int:
        nonlocal position
        value, position = read_signed(record, position)
        return value

    def field() -> bytes | None:
        nonlocal position
        if (size := number()) < 0:
            return None
        position += size
        return bytes(record[position - size : position])

    for skip in (number, number, field, field):
        skip()
    return [(field(), field()) for _ in range(number())]
