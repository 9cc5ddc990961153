"""When records count as committed."""

import pytest

from floodmark.protocol import messages
from floodmark.sim.disk import SimulatedDisk
from tests.support.scenario import LATEST


def high_watermark(partition):
    return partition.replica(partition.state.leader).high_watermark


def test_h1_it_is_frozen_until_the_committed_isr_reaches_the_minimum(sim, pair):
    sim.crash(2)
    pair.write(b"a", acks=1)
    proposals = sim.hold(1, api=messages.ALTER_PARTITION)
    sim.restart(2)
    sim.run_for(1)
    assert (pair.values_on(2), pair.replica(1).leadership.maximal_isr) == ([b"a"], (1, 2))
    assert pair.list_offset(LATEST).offset == 0

    sim.release(proposals)
    pair.await_high_watermark(1, 1)
    assert pair.state.isr == (1, 2)


def test_h2_it_rises_to_the_slowest_member_and_never_falls(sim, orders):
    orders.commit(b"a")
    sim.stall(2, 3)
    orders.write(b"b", acks=1)
    assert high_watermark(orders) == 1
    assert orders.read(0, sender=sim.identity(2)).high_watermark == 1


def test_h2_a_member_not_yet_heard_from_blocks_it(sim, orders):
    orders.commit(b"a")
    orders.await_high_watermark(1, 2)
    unheard = sim.hold(3, 2, messages.FETCH)
    sim.crash(1)
    orders.write(b"b", acks=1)
    assert not sim.reaches(lambda: high_watermark(orders) > 1, 5)
    sim.release(unheard)
    orders.await_high_watermark(2, 2)


@pytest.fixture
def nearly_back(sim):
    """A write that only broker 3 lacks, which has just caught up but cannot be proposed yet."""
    orders = sim.create_partition(replicas=(1, 2, 3), min_isr=1)
    for broker in (2, 3):
        sim.stop(broker)
    sim.hold(1, api=messages.ALTER_PARTITION)
    sim.restart(2)
    sim.run_until(lambda: orders.replica(1).leadership.proposal)
    sim.restart(3)
    sim.run_for(1)
    sim.stall(3)
    assert orders.replica(1).leadership.maximal_isr == (1, 2)
    pending = orders.send(b"a")
    assert not sim.reaches(pending.done, 1)
    return pending


def test_h2_it_waits_for_an_outsider_only_while_that_is_caught_up(sim, nearly_back):
    assert not sim.reaches(nearly_back.done, 25)
    assert sim.finish(nearly_back, timeout=10).acknowledged


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_h2_it_does_not_wait_for_an_outsider_that_may_not_join(sim, nearly_back, ending):
    getattr(sim, ending)(3)
    assert sim.finish(nearly_back, timeout=0.1).acknowledged


def test_h3_an_append_alone_commits_where_the_leader_is_the_whole_isr(sim):
    alone = sim.create_partition(replicas=(1,))
    assert alone.write(b"a", timeout=0).acknowledged


@pytest.mark.parametrize("cause", ["fenced", "lagging"])
def test_h3_a_shrink_releases_parked_writes_and_reads(sim, cause):
    orders = sim.create_partition(replicas=(1, 2), min_isr=1)
    sim.stall(2)
    write, read = orders.send(b"a"), orders.fetch(0, wait=100)
    assert not sim.reaches(lambda: write.done() or read.done(), 1)
    if cause == "fenced":
        sim.machines[2].kill()
    orders.await_isr(1)
    assert sim.finish(write, timeout=0.1).acknowledged
    assert sim.finish(read, timeout=0.1)[1] == [(0, b"a")]


def test_h3_t1_a_new_leader_that_needs_no_one_commits_its_log_at_once(sim):
    orders = sim.create_partition(replicas=(1, 2), min_isr=1)
    sim.run_for(1)
    orders.commit(b"a")
    assert orders.replica(2).high_watermark == 0
    sim.crash(1)
    sim.run_until(lambda: orders.leads(2))
    assert high_watermark(orders) == 1


def test_h4_a_followers_rise_releases_the_consumers_parked_on_it(sim, orders):
    stalled = sim.stall(3)
    parked = orders.fetch(0, broker=2, wait=100)
    orders.write(b"a", acks=1)
    assert not sim.reaches(parked.done, 2)
    sim.release(*stalled)
    assert sim.finish(parked, timeout=1)[1] == [(0, b"a")]


def test_h4_a_follower_clamps_it_to_its_own_log(simulate):
    sim = simulate(replica_fetch_max_bytes=1)
    orders = sim.create_partition()
    sim.stop(3)
    for value in (b"a", b"b", b"c"):
        orders.commit(value)
    sim.machines[3].start()
    sim.run_until(lambda: orders.replica(3) and orders.values_on(3))
    assert orders.replica(3).high_watermark == 1


def test_h4_a_followers_may_fall_to_that_of_a_new_leader(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition(replicas=(1, 2, 3, 4))
    sim.run_for(1)
    orders.commit(b"a")
    sim.hold_fetch_replies(2)
    sim.hold(4, 2, messages.FETCH)
    orders.await_high_watermark(1, 3)
    assert orders.replica(2).high_watermark == 0
    sim.crash(1)
    orders.await_high_watermark(0, 3)


@pytest.mark.parametrize(
    ("ending", "wait", "loaded"), [("stop", 0, 1), ("crash", 1, 0), ("crash", 6, 1)]
)
def test_h5_it_is_checkpointed_at_intervals_and_at_a_clean_stop(sim, orders, ending, wait, loaded):
    orders.commit(b"a")
    orders.await_high_watermark(1, 3)
    sim.run_for(wait)
    getattr(sim, ending)(3)
    sim.hold_fetches(3)
    sim.restart(3)
    assert orders.replica(3).high_watermark == loaded


def test_h5_a_checkpoint_beyond_the_log_is_clamped(sim, orders):
    orders.commit(b"a")
    SimulatedDisk(sim.machines[3].drive).sync_now(orders.directory)
    for name in sim.files(3, orders.directory):
        SimulatedDisk(sim.machines[3].drive).sync_now(f"{orders.directory}/{name}")
    orders.commit(b"b")
    sim.run_for(6)
    sim.machines[3].power_off(torn=False)
    sim.hold_fetches(3)
    sim.restart(3)
    assert (orders.values_on(3), orders.replica(3).high_watermark) == ([b"a"], 1)
