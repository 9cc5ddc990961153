"""Mistakes that other brokers shipped, each of which broke some real client."""

import select
import struct

import pytest

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import api_versions, fetch, metadata, produce
from tests.support.wire import (
    Connection,
    batch,
    fetch_request,
    framed,
    metadata_request,
    produce_request,
    request_header,
    to_leader,
)

# Longer than the socket's timeout: a fetch that is answered was woken, and did not expire.
UNTIL_WOKEN = {"min_bytes": 1, "max_wait_ms": 600_000}


def has_replied(connection, other):
    """Two round trips on another connection give the broker every chance to reply."""
    for _ in range(2):
        other.ask(metadata.API, metadata_request())
    return bool(select.select([connection.socket], [], [], 0)[0])


@pytest.fixture
def reader(rig, topic):
    with to_leader(rig, topic) as connection:
        yield connection


def test_too_new_an_api_versions_request_gets_a_version_0_reply_and_a_second_chance(leader):
    leader.socket.sendall(framed(request_header(18, 99, 7, flexible=True) + b"unknown body"))
    assert leader.read_frame() == struct.pack(">ihihhh", 7, 35, 1, 18, 0, api_versions.API.newest)
    request = api_versions.ApiVersionsRequest(client_software_name="a", client_software_version="1")
    assert leader.ask(api_versions.API, request, 3).error_code == 0


def test_the_versions_by_which_old_librdkafka_detects_features_are_offered(leader):
    versions = leader.offered_versions()
    needed = [(0, 0), (0, 3), (0, 7), (1, 4), (1, 10), (2, 1), (10, 0), (18, 0), (22, 0)]
    assert [(key, version) for key, version in needed if version not in versions[key]] == []


def test_an_empty_or_failed_fetch_has_empty_records_and_never_null(topic, leader):
    replies = [leader.fetch(topic), leader.fetch(topic, offset=5), leader.fetch("unknown")]
    assert [(each.error_code, each.records) for each in replies] == [(0, b""), (1, b""), (3, b"")]


def test_an_unknown_topic_is_described_with_a_zero_id_and_no_partitions(leader):
    unknown = leader.describe("unknown")
    assert (unknown.error_code, unknown.topic_id, list(unknown.partitions)) == (3, bytes(16), [])


@pytest.mark.parametrize(
    ("version", "topics", "means_all"), [(0, [], True), (1, [], False), (1, None, True)]
)
def test_no_topics_means_all_only_when_null_or_in_version_0(
    topic, leader, version, topics, means_all
):
    response = leader.ask(metadata.API, metadata.MetadataRequest(topics=topics), version)
    assert (topic in [each.name for each in response.topics]) == means_all


@pytest.mark.parametrize("incremental", [False, True])
def test_an_idle_fetch_waits_and_a_write_wakes_it(topic, leader, reader, incremental):
    request = fetch_request(topic, **UNTIL_WOKEN)
    if incremental:
        session = reader.ask(fetch.API, fetch_request(topic, session_epoch=0), 12).session_id
        request = fetch.FetchRequest(session_id=session, session_epoch=1, **UNTIL_WOKEN)
    sent = reader.send(fetch.API, request, 12)
    assert not has_replied(reader, leader)
    leader.produce(topic, batch(b"wake up"))
    assert b"wake up" in bytes(reader.receive(*sent).responses[0].partitions[0].records)


def test_an_idle_fetch_ends_empty_when_its_wait_is_over(topic, leader):
    response = leader.ask(fetch.API, fetch_request(topic, min_bytes=1, max_wait_ms=50), 12)
    [partition] = response.responses[0].partitions
    assert (partition.error_code, partition.records) == (0, b"")


def test_a_fast_request_does_not_overtake_a_slow_one(topic, leader):
    sent = [
        leader.send(fetch.API, fetch_request(topic, min_bytes=1, max_wait_ms=200), 12),
        leader.send(metadata.API, metadata_request(topic), 12),
        leader.send(produce.API, produce_request(topic, batch(b"slow"), acks=-1), 12),
        leader.send(produce.API, produce_request(topic, batch(b"fast"), acks=1), 12),
    ]
    assert [int.from_bytes(leader.read_frame()[:4]) for _ in sent] == [each[2] for each in sent]


def test_a_write_with_acks_0_is_stored_and_gets_no_bytes_back(topic, leader):
    leader.send(produce.API, produce_request(topic, batch(b"unanswered"), acks=0), 12)
    assert leader.produce(topic, batch(b"answered")).base_offset == 1


def test_a_failed_write_with_acks_0_closes_the_connection(rig, topic):
    follower = rig.leader(topic) % 3 + 1
    with Connection(rig.addresses[follower]) as connection:
        connection.send(produce.API, produce_request(topic, batch(b"astray"), acks=0), 12)
        assert connection.is_closed_without_a_reply()


def sequenced(producer_id, sequence, epoch=0):
    return batch(b"a", b"b", producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence)


def outcome(connection, topic, records):
    reply = connection.produce(topic, records)
    return reply.error_code, reply.base_offset


def test_a_gap_and_an_old_epoch_are_refused(topic, leader):
    producer = leader.new_producer_id()
    assert outcome(leader, topic, sequenced(producer, 0, epoch=1)) == (0, 0)
    gap, stale = sequenced(producer, 3, epoch=1), sequenced(producer, 2, epoch=0)
    assert outcome(leader, topic, gap) == (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert outcome(leader, topic, stale) == (ErrorCode.INVALID_PRODUCER_EPOCH, -1)


def test_sequences_wrap_to_zero(topic, leader):
    producer = leader.new_producer_id()
    batches = [sequenced(producer, sequence) for sequence in (2**31 - 3, 2**31 - 1, 1)]
    assert [outcome(leader, topic, each) for each in batches * 2] == [(0, 0), (0, 2), (0, 4)] * 2


def test_the_last_five_batches_keep_their_offsets_through_failover_and_restart(rig, topic, leader):
    producer = leader.new_producer_id()
    batches = [sequenced(producer, sequence) for sequence in range(0, 12, 2)]
    stored = [outcome(leader, topic, each) for each in batches]
    assert stored == [(0, offset) for offset in range(0, 12, 2)]

    def retry_all():
        rig.wait_until_in_sync()
        with to_leader(rig, topic) as connection:
            return [outcome(connection, topic, each) for each in batches]

    expected = [(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1), *stored[1:]]
    assert retry_all() == expected

    first_leader = rig.leader(topic)
    rig.kill(first_leader)
    assert rig.leader(topic) != first_leader
    rig.start(first_leader)
    assert retry_all() == expected

    for end in (rig.kill, rig.stop):
        for node_id in rig.addresses:
            end(node_id)
        rig.nodes.start(*rig.addresses)
        assert retry_all() == expected
    assert rig.admin.offsets(topic) == [range(12)]
