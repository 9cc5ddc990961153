"""Requests and chores near the limits.

Each yields once it is set up, and again if its cleaning up is not to be measured.
"""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from time import time
from typing import cast

from benchmarks.deployment import TIMEOUT, Deployment
from benchmarks.measures import Scale
from floodmark.admin.settings import alter_topic
from floodmark.client.metadata import leader_address
from floodmark.network.client import request_frame
from floodmark.protocol.batch import HEADER_BYTES, build_batch, read_header, with_records
from floodmark.protocol.compression import Codec
from floodmark.protocol.messages import metadata, produce
from tools.rig import wait_for

BATCHES_PER_REQUEST = 200


def expanding_batches(nodes: Deployment, scale: Scale) -> Iterator[None]:
    plain = build_batch([bytes(scale.of(250 * 10**6))], _now())
    batch = with_records(read_header(plain), plain[HEADER_BYTES:], Codec.ZSTD)
    with nodes.topic(1) as topic:
        yield
        _write(nodes, topic, [batch] * 30)


def metadata_crowd(nodes: Deployment, scale: Scale) -> Iterator[None]:
    frame = request_frame(metadata.API, 12, 0, metadata.MetadataRequest(topics=None))
    with nodes.topic(scale.of(5000)), ExitStack() as held:
        crowd = [
            held.enter_context(socket.create_connection(nodes.addresses[0], TIMEOUT))
            for _ in range(scale.of(2000))
        ]
        yield
        for client in crowd:
            client.sendall(b"".join(cast(list[bytes], frame)))
        for client in crowd:
            with client.makefile("rb") as reply:
                reply.read(int.from_bytes(reply.read(4)))
        yield


def retention_of_segments(nodes: Deployment, scale: Scale) -> Iterator[None]:
    topic = nodes.create_topic(1, {"segment.bytes": "1024"})
    _write(nodes, topic, [build_batch([bytes(900)], _now())] * scale.of(20_000))
    yield
    _expire(nodes, topic)


def retention_beside_producers(nodes: Deployment, scale: Scale) -> Iterator[None]:
    topic = nodes.create_topic(1, {"segment.bytes": str(2**20)})
    batches = [
        build_batch([b"x"], _now(), producer_id=number, producer_epoch=0, base_sequence=0)
        for number in range(scale.of(200_000))
    ]
    yield
    _write(nodes, topic, batches)
    _expire(nodes, topic)


def _now() -> int:
    return round(1000 * time())


def _write(nodes: Deployment, topic: str, batches: Sequence[memoryview]) -> None:
    connections = nodes.admin.connections
    leader = nodes.admin.run(leader_address(connections, topic, 0))
    for first in range(0, len(batches), BATCHES_PER_REQUEST):
        some = batches[first : first + BATCHES_PER_REQUEST]
        data = [produce.PartitionProduceData(index=0, records=each) for each in some]
        request = produce.ProduceRequest(
            acks=-1,
            timeout_ms=round(1000 * TIMEOUT),
            topic_data=[produce.TopicProduceData(name=topic, partition_data=data)],
        )
        reply = nodes.admin.run(connections.request_at(leader, produce.API, request, TIMEOUT, 12))
        assert not any(each.error_code for each in reply.responses[0].partition_responses)


def _expire(nodes: Deployment, topic: str) -> None:
    nodes.admin.run(alter_topic(nodes.admin.connections, topic, {"retention.ms": "1"}))
    wait_for(lambda: nodes.count_segments(topic) == len(nodes.addresses), "retention", TIMEOUT)


HEAVY_WORK: dict[str, Callable[[Deployment, Scale], Iterator[None]]] = {
    "One Produce of 30 batches that expand to 250 MB each": expanding_batches,
    "2,000 clients ask for the Metadata of 5,000 partitions": metadata_crowd,
    "Retention deletes 20,000 segments": retention_of_segments,
    "200,000 producers write, and retention deletes it": retention_beside_producers,
}
