"""A bad request harms only the client that sent it."""

import struct

import pytest

from floodmark.protocol.batch import HEADER_BYTES, read_header, seal
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import create_topics, delete_topics, metadata
from tests.support.wire import (
    Connection,
    batch,
    framed,
    metadata_request,
    request_header,
    to_leader,
)
from tools.rig import wait_for

MALFORMED_FRAMES = {
    "negative length": struct.pack(">i", -5),
    "length over the limit": struct.pack(">i", 2**31 - 1),
    "empty frame": framed(b""),
    "half a header": framed(b"\0\3\0"),
    "unknown request": framed(request_header(900, 0)),
    "unknown version": framed(request_header(3, 99)),
    "refused Produce version": framed(request_header(0, 2) + bytes(10)),
    "no body": framed(request_header(1, 11)),
    "array longer than the frame": framed(request_header(3, 1) + struct.pack(">i", 2**31 - 1)),
    "client id longer than the frame": framed(struct.pack(">hhih", 3, 9, 0, 30_000)),
    "endless varint": framed(request_header(3, 9, flexible=True) + b"\xff" * 40),
    "HTTP": b"GET / HTTP/1.1\r\n\r\n",
}


@pytest.mark.parametrize("frame", MALFORMED_FRAMES.values(), ids=MALFORMED_FRAMES)
def test_a_malformed_frame_closes_only_its_own_connection(rig, topic, leader, frame):
    with Connection(rig.addresses[rig.leader(topic)]) as offender:
        offender.socket.sendall(frame)
        assert offender.is_closed_without_a_reply()
    assert leader.produce(topic, batch(b"still served")).error_code == 0


def test_an_unfinished_frame_holds_up_no_other_connection(rig, topic, leader):
    with Connection(rig.addresses[rig.leader(topic)]) as slow:
        slow.socket.sendall(framed(bytes(1000))[:500])
        assert leader.produce(topic, batch(b"still served")).error_code == 0


def resealed(records=None, **fields):
    """A batch whose CRC is right, so that only a look inside finds the fault."""
    data = bytearray(batch(b"one", b"two"))
    if records is not None:
        data[HEADER_BYTES:] = records
    header = read_header(data)
    for name, value in {"length": len(data) - 12, **fields}.items():
        setattr(header, name, value)
    seal(header, memoryview(data))
    return bytes(data)


BAD_BATCHES = {
    "flipped bit": (batch(b"one")[:-2] + b"E\0", ErrorCode.CORRUPT_MESSAGE),
    "oversized": (batch(bytes(1_048_588)), ErrorCode.MESSAGE_TOO_LARGE),
    "cut short": (batch(b"one")[:-1], ErrorCode.INVALID_RECORD),
    "empty": (b"", ErrorCode.INVALID_RECORD),
    "null": (None, ErrorCode.INVALID_RECORD),
    "two batches": (batch(b"one") + batch(b"two"), ErrorCode.INVALID_RECORD),
    "old format": (resealed(magic=1), ErrorCode.INVALID_RECORD),
    "overstated count": (resealed(count=3, last_offset_delta=2), ErrorCode.INVALID_RECORD),
    "garbled records": (resealed(b"\xff" * 20), ErrorCode.INVALID_RECORD),
    "control records": (resealed(attributes=0x20), ErrorCode.INVALID_RECORD),
    "far future": (resealed(base_timestamp=2**62), ErrorCode.INVALID_TIMESTAMP),
}


@pytest.mark.parametrize(("records", "error"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_a_bad_batch_gets_kafkas_error_and_stores_nothing(rig, topic, leader, records, error):
    refused = leader.produce(topic, records)
    assert (refused.error_code, refused.base_offset) == (error, -1)
    assert rig.stored(rig.leader(topic), topic) == b""
    assert leader.produce(topic, batch(b"good")).base_offset == 0


@pytest.mark.parametrize("codec", range(1, 8))
def test_a_batch_that_does_not_decompress_stores_nothing(rig, topic, leader, codec):
    refused = leader.produce(topic, resealed(attributes=codec))
    assert refused.error_code in (ErrorCode.CORRUPT_MESSAGE, ErrorCode.INVALID_RECORD)
    assert rig.stored(rig.leader(topic), topic) == b""


@pytest.mark.parametrize(
    "name",
    [
        "../escape",
        "{root}/escape",
        "a/escape",
        "..",
        ".",
        "",
        "escape\0",
        "escape\n",
        "é",
        "e" * 250,
    ],
    ids=lambda name: ascii(name[:14]),
)
def test_a_bad_topic_name_is_refused_and_reaches_no_disk(rig, name):
    name = name.format(root=rig.nodes.directory)
    wanted = create_topics.CreatableTopic(name=name, num_partitions=1, replication_factor=3)
    with Connection(rig.addresses[1]) as broker:
        created = broker.ask(create_topics.API, create_topics.CreateTopicsRequest(topics=[wanted]))
        first_use = broker.ask(metadata.API, metadata_request(name, create=True))
        assert created.topics[0].error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
        assert first_use.topics[0].error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
        assert broker.produce(name, batch(b"x")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert list(rig.nodes.directory.rglob("*escape*")) == []


def test_the_longest_topic_name_can_be_written_and_deleted(rig):
    name = "n" * 249
    rig.create_topic(name)
    with to_leader(rig, name) as leader:
        assert leader.produce(name, batch(b"x")).error_code == 0
        request = delete_topics.DeleteTopicsRequest(topic_names=[name], timeout_ms=30_000)
        assert leader.ask(delete_topics.API, request, 5).responses[0].error_code == 0
    wait_for(lambda: not list(rig.nodes.directory.glob("node-*/nnn*")), "the logs to go")
    assert len(rig.nodes.running()) == 3
