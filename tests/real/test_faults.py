"""The faults of `Cluster`, on real processes."""

import re
import time

import pytest
from confluent_kafka import Producer

from floodmark import FloodmarkError
from floodmark.client.fetching import read_partition
from floodmark.testing import SHORT_TIMEOUTS, Record, compare
from tests.support.operator import writing
from tools.rig import Rig, wait_for

SETTINGS = SHORT_TIMEOUTS


@pytest.fixture(autouse=True)
def healed(rig):
    yield
    rig.heal()


def write(rig, topic, count=1):
    producer = Producer(rig.producer_settings)
    for _ in range(count):
        producer.produce(topic, b"x" * 100)
    assert producer.flush(60) == 0
    return producer


def isr(rig, topic):
    return set(rig.admin.describe_topic(topic)[0].isr)


def test_a_segment_is_whole_after_kill_and_shorter_after_power_off(rig, topic):
    write(rig, topic, 50)
    rig.stop(1)
    synced = rig.stored(1, topic)
    rig.heal()
    write(rig, topic, 50)
    whole = rig.stored(1, topic)
    assert len(whole) > len(synced) > 0
    rig.kill(1)
    assert rig.stored(1, topic) == whole
    rig.power_off(1)
    assert rig.stored(1, topic) == synced
    rig.heal()
    assert rig.stored(1, topic) == whole


def test_power_off_keeps_what_a_topic_flushes(rig):
    rig.admin.create_topic("flushed", settings={"flush.messages": "1"})
    write(rig, "flushed", 20)
    leader = rig.leader("flushed")
    whole = rig.stored(leader, "flushed")
    rig.power_off(leader)
    assert rig.stored(leader, "flushed") == whole != b""


def test_a_wiped_broker_is_filled_again_but_most_voters_cannot_be_wiped(rig, topic):
    write(rig, topic, 10)
    rig.wipe(2)
    assert not rig.directory(2).exists()
    with pytest.raises(FloodmarkError, match="no majority"):
        rig.wipe(3)
    rig.pause(1)
    rig.start(2)
    rig.heal()
    rig.wipe(3)
    rig.heal()
    assert rig.stored(2, topic) == rig.stored(3, topic) != b""


@pytest.mark.parametrize("fault", ["pause", "isolate"])
def test_a_silent_leader_is_replaced_and_the_timeline_says_why(rig, topic, fault):
    old = rig.leader(topic)
    getattr(rig, fault)(old)
    new = rig.leader(topic)
    assert new != old and isr(rig, topic) == {1, 2, 3} - {old}
    story = (
        rf">>> {fault}\({old}\).*{topic}-0: Broker {old} left the ISR: it sent the controller no "
        rf"heartbeat.*{topic}-0: Broker {new} was elected"
    )
    assert re.search(story, rig.timeline(), re.DOTALL)
    rig.heal()
    assert isr(rig, topic) == {1, 2, 3}


def test_a_delayed_link_holds_each_write_back(rig, topic):
    producer = write(rig, topic)
    leader = rig.leader(topic)
    rig.delay(leader, 0.15, peer=leader % 3 + 1)
    began = time.monotonic()
    producer.produce(topic, b"late")
    assert producer.flush(60) == 0
    assert time.monotonic() - began >= 0.29


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda rig: rig.isolate(9), "there is no node 9"),
        (lambda rig: rig.resume(1), "not paused"),
        (lambda rig: rig.delay(1, -1), "number of seconds"),
        (lambda rig: rig.delay(1, 1, peer=1), "its own peer"),
        (lambda rig: rig.power_off(None), "there is no node None"),
    ],
)
def test_a_wrong_fault_is_named(rig, call, cause):
    with pytest.raises(FloodmarkError, match=cause):
        call(rig)


@pytest.mark.parametrize(
    ("seed", "faults"),
    [(3, 4), *(pytest.param(seed, 12, marks=pytest.mark.full) for seed in (4, 5))],
)
def test_chaos_loses_no_acknowledged_write(seed, faults):
    with Rig(settings=SHORT_TIMEOUTS) as rig:
        rig.create_topic("orders")
        with writing(rig.producer_settings, "orders") as (sent, errors), rig.chaos(seed=seed):
            wait_for(lambda: len(rig._faults.journal) > 2 * faults, "some faults", 250)
        [span] = rig.admin.offsets("orders")
        log = rig.admin.run(read_partition(rig.admin.connections, "orders", 0, span, 30))
        assert sent and not errors
        assert compare(sent, [Record(each.value, 0, each.offset) for each in log])
