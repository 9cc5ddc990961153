"""Damage in the middle of a log, where no recovery looks."""

import pytest

from floodmark.protocol.errors import ErrorCode

SEGMENT = "/data/orders-0/00000000000000000000.log"
BATCH_BYTES = 69
PLACES = {"offset": 7, "length": 9, "epoch": 15, "magic": 16, "value": 67}


def damage(sim, broker, path, position):
    sim.machines[broker].drive.find(path).data[position] ^= 1


@pytest.mark.parametrize("place", PLACES)
def test_a_leader_names_the_damage_and_never_passes_it_on(sim, place):
    orders, other = sim.create_topic("orders", (1, 2, 3), (1, 2, 3), min_insync_replicas=2)
    for value in (b"0", b"1", b"2"):
        orders.commit(value), other.commit(value)
    sim.machines[3].wipe()
    damage(sim, 1, SEGMENT, BATCH_BYTES + PLACES[place])
    sim.restart(3)
    other.await_isr(1, 2, 3)
    sim.run_for(10)
    assert (orders.values_on(3), set(orders.state.isr)) == ([b"0"], {1, 2})
    reports = [event for _, event in sim.timeline if "corrupt" in event]
    assert len(reports) == 1
    assert f"node 1: {SEGMENT} is corrupt at offset 1, byte {BATCH_BYTES}" in reports[0]

    # The repair that the message describes.
    sim.stop(1)
    sim.machines[1].drive.find("/data").change({"orders-0": None})
    sim.machines[1].losses += 1
    sim.invariants.within_budget = False
    sim.restart(1)
    assert orders.await_agreement() == [b"0", b"1", b"2"]


def test_an_in_sync_follower_refuses_damage_and_the_leader_then_finds_it(sim, orders):
    orders.commit(b"0")
    sim.run_for(0.01)
    fetches = sim.hold_fetches(3)
    sim.run_until(lambda: sim.fabric.held(fetches))
    orders.write(b"1", acks=1)
    sim.run_for(0.01)
    damage(sim, 1, SEGMENT, BATCH_BYTES + PLACES["value"])
    sim.release(fetches)
    sim.run_until(lambda: sim.said(f"{SEGMENT} is corrupt at offset 1"))
    assert orders.values_on(3) == [b"0"]


def test_a_consumer_that_meets_a_damaged_header_gets_an_error(sim):
    orders = sim.create_partition(replicas=(1,))
    for value in (b"0", b"1", b"2"):
        orders.commit(value)
    sim.stop(1), sim.restart(1)
    damage(sim, 1, SEGMENT, BATCH_BYTES + PLACES["magic"])
    assert sim.finish(orders.fetch(2))[0].error_code == ErrorCode.CORRUPT_MESSAGE
    assert sim.said(f"{SEGMENT} is corrupt at offset 1")


def test_damaged_metadata_stops_the_node_that_holds_it(sim, orders):
    path = "/data/__cluster_metadata-0/00000000000000000000.log"
    sim.stop(1)
    damage(sim, 1, path, 70)
    sim.machines[1].start()
    sim.run_until(lambda: sim.machines[1].failure)
    assert f"{path} is corrupt at offset 0" in str(sim.machines[1].failure)
