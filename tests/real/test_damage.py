"""Bits flip in running brokers' files, and a client that checks nothing still reads the truth."""

import re

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from floodmark.admin.groups import coordinator_of
from floodmark.client.group_offsets import commit_offsets
from tests.support.operator import Operator
from tests.support.pipeline import messages
from tools.rig import wait_for

SETTINGS = {
    "log.segment.bytes": 200_000,
    "log.scrub.interval.ms": 3000,
    "offsets.topic.num.partitions": 1,
}
VALUES = [b"%1000d" % number for number in range(600)]


def write(rig, topic):
    producer = Producer(rig.producer_settings | {"batch.num.messages": 10})
    for value in VALUES:
        producer.produce(topic, value)
    assert producer.flush(60) == 0


def flip(path, position):
    with path.open("r+b") as file:
        file.seek(position)
        [byte] = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ 1]))


def read(rig, topic):
    return [each.value() for each in messages(rig.bootstrap_servers, topic)]


@pytest.mark.parametrize("position", [7, 5000], ids=["base offset", "value"])
def test_a_leaders_old_segment_is_never_served_damaged_and_is_mended(rig, topic, position):
    write(rig, topic)
    leader = rig.leader(topic)
    written = rig.stored(leader, topic)
    flip(rig.segments(leader, topic)[0], position)
    assert read(rig, topic) == VALUES
    assert rig.leader(topic) != leader
    rig.wait_until_in_sync()
    wait_for(lambda: stored_or_none(rig, leader, topic) == written, "the repair")
    history = " ".join(Operator(rig.bootstrap_servers)("explain", topic, "--history").split())
    assert f"broker {leader} had a damaged log, and handed over" in history
    assert f"Broker {leader} left the ISR: it had a damaged log" in history


def stored_or_none(rig, broker, topic):
    try:
        return rig.stored(broker, topic)
    except FileNotFoundError:
        return None


def test_the_scrub_mends_a_follower_that_nobody_reads(rig, topic):
    write(rig, topic)
    follower = rig.leader(topic) % 3 + 1
    written = rig.stored(follower, topic)
    flip(rig.segments(follower, topic)[1], 5000)
    wait_for(lambda: stored_or_none(rig, follower, topic) == written, "the repair")


@pytest.mark.parametrize("suffix", [".txnindex", ".index"])
def test_a_damaged_index_shows_no_aborted_record_and_blocks_nobody(rig, topic, suffix):
    producer = Producer(rig.producer_settings | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, "aborted")
    producer.flush()
    producer.abort_transaction()
    write(rig, topic)
    index = rig.segments(rig.leader(topic), topic)[0].with_suffix(suffix)
    written = index.read_bytes()
    flip(index, 7)
    assert read(rig, topic) == VALUES
    wait_for(lambda: index.read_bytes() == written, "the index to be rebuilt")


def test_a_coordinator_with_damaged_offsets_gives_way(rig, topic):
    rig.admin.run(commit_offsets(coordinator_of(rig.admin.connections, "billing"), topic, {0: 42}))
    damaged = rig.leader("__consumer_offsets")
    rig.stop(damaged)
    flip(rig.segments(damaged, "__consumer_offsets")[0], 70)
    rig.heal()
    Operator(rig.bootstrap_servers).run("elect")
    consumer = Consumer(rig.consumer_settings | {"group.id": "billing"})
    assert consumer.committed([TopicPartition(topic, 0)], 60)[0].offset == 42
    consumer.close()
    copies = (1, 2, 3)
    wait_for(
        lambda: len({stored_or_none(rig, each, "__consumer_offsets") for each in copies}) == 1,
        "the repair",
    )


def test_with_no_good_copy_nothing_is_deleted_and_the_commands_say_what_is_unreadable(rig, topic):
    operator = Operator(rig.bootstrap_servers)
    write(rig, topic)
    for broker in (1, 2, 3):
        flip(rig.segments(broker, topic)[0], 100)
    damaged = rig.stored(1, topic)
    assert "CORRUPT_MESSAGE" in operator("consume", topic, status=1)
    assert f"{topic}-0 is unreadable at offset" in operator("status", status=1)
    explained = " ".join(operator("explain", topic).split())
    assert "has records that cannot be read" in explained and "nothing is deleted" in explained
    assert len(operator("consume", topic, "--offset", 10).splitlines()) == len(VALUES) - 10
    assert [rig.stored(each, topic) for each in (1, 2, 3)] == [damaged] * 3
    operator("topics", "delete", topic, "--yes")
    wait_for(lambda: operator.json("status")["healthy"], "the cluster to be healthy")


def test_groups_whose_offsets_have_no_good_copy_resume_after_the_advised_steps(rig, topic):
    operator, offsets = Operator(rig.bootstrap_servers), "__consumer_offsets"
    for group in ("early", "late"):
        rig.admin.run(commit_offsets(coordinator_of(rig.admin.connections, group), topic, {0: 7}))
    for broker in (1, 2, 3):
        flip(rig.segments(broker, offsets)[0], 70)
    rig.stop(rig.leader(offsets))
    rig.heal()
    wait_for(lambda: "cannot be loaded" in operator("explain", offsets), "the verdict")
    [end] = re.findall(r"below\s+offset\s+(\d+)", operator("explain", offsets))

    deletable = ["--set", "cleanup.policy=compact,delete", "--set", "retention.ms=-1"]
    operator("topics", "alter", offsets, *deletable)
    admin = AdminClient({"bootstrap.servers": rig.bootstrap_servers})
    [deletion] = admin.delete_records([TopicPartition(offsets, 0, int(end))]).values()
    deletion.result(30)
    consumer = Consumer(rig.consumer_settings | {"group.id": "late"})
    assert consumer.committed([TopicPartition(topic, 0)], 60)[0].offset == 7
    consumer.close()
