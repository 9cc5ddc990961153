"""Kafka's protocol on a blocking socket, for what no well-behaved client would send."""

import socket
import struct
import time

from floodmark.protocol.batch import build_batch
from floodmark.protocol.codec import decoder, encoder
from floodmark.protocol.messages import api_versions, fetch, init_producer_id, metadata, produce
from tools.rig import wait_for


def framed(payload):
    return len(payload).to_bytes(4) + payload


def request_header(key, version, correlation_id=0, flexible=False):
    return struct.pack(">hhih4s", key, version, correlation_id, 4, b"test") + bytes(flexible)


def encoded(api, version, message):
    encode = encoder(api, version, isinstance(message, api.request))
    return b"".join(encode(message, bytearray()))


class Connection:
    def __init__(self, address):
        self.socket = socket.create_connection((address.host, address.port), timeout=60)
        self._stream = self.socket.makefile("rb")
        self._correlation_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def send(self, api, request, version):
        """Return what `receive` needs to read the reply."""
        self._correlation_id += 1
        flexible = version >= api.flexible_since
        header = request_header(api.key, version, self._correlation_id, flexible)
        self.socket.sendall(framed(header + encoded(api, version, request)))
        return api, version, self._correlation_id

    def receive(self, api, version, correlation_id):
        frame = self.read_frame()
        tags = bytes(version >= api.flexible_since and api is not api_versions.API)
        header = correlation_id.to_bytes(4) + tags
        assert frame[: len(header)] == header
        body = frame[len(header) :]
        response = decoder(api, version, False)(memoryview(body), 0)
        assert encoded(api, version, response) == body, "stray bytes in the reply"
        return response

    def ask(self, api, request, version=None):
        return self.receive(*self.send(api, request, api.newest if version is None else version))

    def read_frame(self):
        length = self._stream.read(4)
        assert length, "the broker closed the connection"
        return self._stream.read(int.from_bytes(length))

    def is_closed_without_a_reply(self):
        try:
            return self._stream.read(1) == b""
        except ConnectionResetError:
            return True

    def has_ended(self):
        """Wait for the reply or the end of the connection, and consume nothing."""
        try:
            return not self._stream.peek(1)
        except ConnectionResetError:
            return True

    def produce(self, topic, records, partition=0):
        response = self.ask(produce.API, produce_request(topic, records, partition), 12)
        return response.responses[0].partition_responses[0]

    def fetch(self, topic, offset=0, partition=0):
        response = self.ask(fetch.API, fetch_request(topic, offset, partition), 12)
        return response.responses[0].partitions[0]

    def describe(self, topic):
        return self.ask(metadata.API, metadata_request(topic)).topics[0]

    def offered_versions(self):
        keys = self.ask(api_versions.API, api_versions.ApiVersionsRequest(), 0).api_keys
        return {each.api_key: range(each.min_version, each.max_version + 1) for each in keys}

    def new_producer_id(self):
        request = init_producer_id.InitProducerIdRequest(transactional_id=None)
        response = self.ask(init_producer_id.API, request)
        assert response.error_code == 0
        return response.producer_id


def to_leader(rig, topic, partition=0):
    """Connect to a partition's leader, once that broker knows that it leads."""

    def address():
        candidate = rig.addresses[rig.leader(topic, partition)]
        with Connection(candidate) as connection:
            return not connection.fetch(topic, 0, partition).error_code and candidate

    return Connection(wait_for(address, f"the leader of {topic}-{partition}"))


def batch(*values, **producer):
    return bytes(build_batch(values, time.time_ns() // 10**6, **producer))


def produce_request(topic, records, partition=0, acks=-1, topic_id=bytes(16)):
    data = produce.PartitionProduceData(index=partition, records=records)
    topics = [produce.TopicProduceData(name=topic, topic_id=topic_id, partition_data=[data])]
    return produce.ProduceRequest(acks=acks, timeout_ms=30_000, topic_data=topics)


def fetch_request(topic, offset=0, partition=0, topic_id=bytes(16), **fields):
    wanted = fetch.FetchPartition(
        partition=partition, fetch_offset=offset, partition_max_bytes=2**20
    )
    topics = [fetch.FetchTopic(topic=topic, topic_id=topic_id, partitions=[wanted])]
    return fetch.FetchRequest(topics=topics, **fields)


def metadata_request(*names, create=False):
    topics = [metadata.MetadataRequestTopic(name=name) for name in names]
    return metadata.MetadataRequest(topics=topics, allow_auto_topic_creation=create)
