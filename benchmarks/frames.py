"""A client that does next to nothing: it sends ready-made requests, and opens no record.

With a real client on the same cores, a row often measures the client. These writes are not
idempotent, since the same bytes are sent again and again.
"""

import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from benchmarks.reader import READ_TIMEOUT
from benchmarks.writer import VALUE
from floodmark.admin.admin_client import Admin
from floodmark.client.partition_writer import FETCH_VERSION, MAX_IN_FLIGHT, PRODUCE_VERSION
from floodmark.errors import FloodmarkError
from floodmark.network.client import request_frame
from floodmark.protocol.batch import build_batch, split_batches
from floodmark.protocol.codec import decoder
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import fetch, produce
from floodmark.protocol.schema import Api
from floodmark.runtime.world import Address

FETCH_BYTES = 1024 * 1024
REPLY_HEADER_BYTES = 5


class Link:
    """A blocking connection that carries frames, each with its length before it."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = memoryview(bytearray(2 * FETCH_BYTES))

    def receive(self) -> memoryview:
        """Return a frame without its length, or nothing once the other end has closed."""
        size = int.from_bytes(self.socket.recv(4, socket.MSG_WAITALL))
        if size:
            size = self.socket.recv_into(self._buffer, size, socket.MSG_WAITALL)
        return self._buffer[:size]


def write_frames(
    admin: Admin, topic: str, records_a_batch: int, batches: int, interval: float = 0
) -> None:
    """Write that many batches to each partition, at once or one in each interval."""
    batch = build_batch([VALUE] * records_a_batch, time.time_ns() // 1_000_000)

    def write(link: Link, index: int) -> None:
        data = produce.PartitionProduceData(index=index, records=batch)
        topics = [produce.TopicProduceData(name=topic, partition_data=[data])]
        request = produce.ProduceRequest(acks=-1, timeout_ms=60_000, topic_data=topics)
        frame, began = _frame(produce.API, PRODUCE_VERSION, request), time.monotonic()
        for number in range(batches + MAX_IN_FLIGHT):
            if number >= MAX_IN_FLIGHT:
                reply = _reply(link, produce.API, PRODUCE_VERSION)
                _check(reply.responses[0].partition_responses[0].error_code)
            if number < batches:
                if interval:
                    time.sleep(max(began + number * interval - time.monotonic(), 0))
                link.socket.sendall(frame)

    _at_each_leader(admin, topic, write)


def read_frames(admin: Admin, topic: str, records: int) -> None:
    """Fetch that many records from each partition."""

    def read(link: Link, index: int) -> None:
        wanted = fetch.FetchPartition(partition=index, partition_max_bytes=FETCH_BYTES)
        request = fetch.FetchRequest(topics=[fetch.FetchTopic(topic=topic, partitions=[wanted])])
        deadline = time.monotonic() + READ_TIMEOUT
        while wanted.fetch_offset < records:
            if time.monotonic() > deadline:
                raise FloodmarkError(f"{topic}-{index} ends at offset {wanted.fetch_offset}")
            link.socket.sendall(_frame(fetch.API, FETCH_VERSION, request))
            [answer] = _reply(link, fetch.API, FETCH_VERSION).responses[0].partitions
            _check(answer.error_code)
            for header, _ in split_batches(answer.records):
                wanted.fetch_offset = header.end_offset

    _at_each_leader(admin, topic, read)


def _at_each_leader(admin: Admin, topic: str, work: Callable[[Link, int], None]) -> None:
    """Each partition gets a connection and a thread, which spends its time in system calls."""
    partitions = admin.describe_topic(topic) or []

    def run(index: int, address: Address) -> None:
        with socket.create_connection(address) as connected:
            work(Link(connected), index)

    addresses = [admin.connections.brokers[each.leader] for each in partitions]
    with ThreadPoolExecutor(len(partitions)) as threads:
        list(threads.map(run, range(len(partitions)), addresses))


def _frame(api: Api[Any, Any], version: int, request: Any) -> bytes:
    return b"".join(cast(list[bytes], request_frame(api, version, 0, request)))


def _reply(link: Link, api: Api[Any, Any], version: int) -> Any:
    return decoder(api, version, False)(link.receive(), REPLY_HEADER_BYTES)


def _check(code: int) -> None:
    if code:
        raise FloodmarkError(f"a ready-made request failed with {error_name(code)}")
