from collections import Counter
from contextlib import contextmanager

import pytest

from floodmark.config.node import RACK_AWARE_SELECTOR
from floodmark.protocol import messages
from floodmark.sim import requests
from tests.support.scenario import Scenario


@contextmanager
def racked(letters, settings):
    racks = dict(enumerate(letters, 1))
    with Scenario(0, list(racks), [9], settings, racks) as sim:
        sim.start()
        yield sim, racks


@pytest.mark.parametrize(
    ("letters", "factor"), [("aabbcc", 3), ("aabbcc", 2), ("aaab", 2), ("aabb", 3)]
)
def test_e9_replicas_span_as_many_racks_as_they_can_and_leaders_stay_even(letters, factor):
    with racked(letters, {"default.replication.factor": str(factor)}) as (sim, racks):
        sim.ask(messages.CREATE_TOPICS, requests.new_topic("orders", 12))
        partitions = sim.image.topics_by_name["orders"].partitions
    assert {len({racks[each] for each in one.replicas}) for one in partitions} == {
        min(factor, len({*letters}))
    }
    assert set(Counter(one.leader for one in partitions).values()) == {12 // len(letters)}
    held = Counter(each for one in partitions for each in one.replicas)
    for rack in letters:
        loads = [held[broker] for broker in racks if racks[broker] == rack]
        assert max(loads) - min(loads) <= 1


def read(sim, orders, broker, rack, offset=0, wait=0):
    answer, records = sim.finish(
        sim.spawn(sim.new_client().fetch(broker, orders.key, offset, wait, rack))
    )
    return answer.preferred_read_replica, [value for _, value in records]


def test_f16_a_consumer_is_sent_to_an_in_sync_follower_in_its_rack():
    with racked("abc", {"replica.selector.class": RACK_AWARE_SELECTOR}) as (sim, _):
        orders = sim.create_partition()
        orders.commit(b"near")
        sim.run_for(0.01)
        assert [read(sim, orders, 1, rack) for rack in ("a", "b", "c", "elsewhere", "")] == [
            (-1, [b"near"]),
            (2, []),
            (3, []),
            (-1, [b"near"]),
            (-1, [b"near"]),
        ]
        # The follower hears of each commit at once, not at the end of its next parked fetch.
        orders.commit(b"prompt")
        assert read(sim, orders, 2, "b", offset=1, wait=0.05) == (-1, [b"prompt"])

        sim.hold_fetches(3)
        orders.write(b"beyond", acks=1), orders.write(b"beyond", acks=1)
        assert read(sim, orders, 1, "c", offset=4)[0] == -1
        orders.await_isr(1, 2)
        assert read(sim, orders, 1, "c")[0] == -1


def test_f16_without_a_selector_the_leader_serves_all_and_followers_serve_who_asks():
    with racked("abc", {}) as (sim, _):
        orders = sim.create_partition()
        orders.commit(b"near")
        orders.await_agreement()
        assert read(sim, orders, 1, "b") == read(sim, orders, 2, "b") == (-1, [b"near"])
