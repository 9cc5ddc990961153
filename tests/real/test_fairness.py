"""A heavy request lets others pass it. How long they wait is for `make bench-growth` to show."""

import select

from floodmark.protocol.batch import HEADER_BYTES, build_batch, read_header, with_records
from floodmark.protocol.compression import Codec
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import metadata, produce
from tests.support.wire import (
    Connection,
    batch,
    encoded,
    framed,
    produce_request,
    request_header,
    to_leader,
)
from tools.rig import wait_for


def expanding(size, spoilt=False):
    plain = build_batch([bytes(size)], 0)
    return bytes(
        with_records(read_header(plain), plain[HEADER_BYTES : -1 if spoilt else None], Codec.ZSTD)
    )


def test_batches_that_expand_hugely_are_checked_in_order_while_others_are_served(
    rig, topic, leader
):
    request = produce_request(topic, batch(b"first"))
    good, bad = expanding(100 * 10**6), expanding(100 * 10**6, spoilt=True)
    request.topic_data[0].partition_data += [
        produce.PartitionProduceData(index=0, records=each)
        for each in (*[good] * 10, bad, batch(b"last"))
    ]
    with to_leader(rig, topic) as other:
        heavy = leader.send(produce.API, request, 12)
        following = leader.send(produce.API, produce_request(topic, batch(b"next")), 12)
        ends = set()
        while not select.select([leader.socket], [], [], 0)[0]:
            ends.add(other.fetch(topic).high_watermark)
    assert len(ends - {0, 12, 13}) > 3
    replies = leader.receive(*heavy).responses[0].partition_responses
    assert [each.base_offset for each in replies] == [*range(11), -1, 11]
    assert replies[-2].error_code == ErrorCode.INVALID_RECORD
    assert leader.receive(*following).responses[0].partition_responses[0].base_offset == 12


def test_a_crowd_that_asks_for_all_metadata_is_answered_whole_and_hears_of_changes(rig, held):
    rig.create_topic("wide", 300)
    crowd = [held.enter_context(Connection(rig.addresses[1])) for _ in range(200)]
    request = metadata.MetadataRequest(topics=None)
    for name in ("wide", "newer"):
        asked = [
            each.send(metadata.API, request, 1 + number % 12) for number, each in enumerate(crowd)
        ]
        for connection, question in zip(crowd, asked, strict=True):
            sizes = {
                each.name: len(each.partitions) for each in connection.receive(*question).topics
            }
            assert sizes["wide"] == 300 and name in sizes
        if name == "wide":
            rig.create_topic("newer")
            rig.wait_until_in_sync()


def test_writes_without_acknowledgements_outlive_their_connection(rig, topic, leader):
    values = [batch(b"x")] * 1500 + [expanding(10**7), batch(b"last")]
    with to_leader(rig, topic) as hasty:
        requests = (
            encoded(produce.API, 7, produce_request(topic, each, acks=0)) for each in values
        )
        hasty.socket.sendall(b"".join(framed(request_header(0, 7) + each) for each in requests))
    wait_for(lambda: leader.fetch(topic).high_watermark == len(values), "every write")
