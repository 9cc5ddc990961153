import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
)
from floodmark.sim import requests
from tests.support.operating import configure, move


@pytest.fixture
def sim(simulate):
    return simulate(brokers=(1, 2, 3, 4, 5))


def placement(orders):
    state = orders.state
    return list(state.replicas), list(state.adding), list(state.removing)


def listed(sim):
    response = sim.ask(messages.LIST_PARTITION_REASSIGNMENTS, ListPartitionReassignmentsRequest())
    return [
        (list(each.replicas), list(each.adding_replicas), list(each.removing_replicas))
        for topic in response.topics
        for each in topic.partitions
    ]


def has_log(sim, broker):
    return sim.machines[broker].drive.find("/data/orders-0") is not None


def test_w2_r2_r3_r6_a_move_completes_when_the_newcomer_is_in_sync(sim, orders):
    orders.push_out(3)
    newcomer = sim.hold_fetches(4)
    assert not move(orders, [1, 2, 4])
    assert (placement(orders), orders.summary) == (([1, 2, 4, 3], [4], [3]), (1, {1, 2}, 0, 2))
    assert listed(sim) == [placement(orders)]

    sim.release(newcomer)
    assert orders.await_agreement() == [b"lag"]
    assert (placement(orders), orders.summary) == (([1, 2, 4], [], []), (1, {1, 2, 4}, 1, 3))
    assert listed(sim) == []
    sim.run_until(lambda: not has_log(sim, 3))


def test_w3_r3_i7_a_shrink_waits_until_enough_of_those_who_stay_are_in_sync(sim):
    orders = sim.create_partition(replicas=(5, 4, 1, 2, 3))
    lagging = {broker: orders.push_out(broker) for broker in (1, 2, 3)}
    epoch = orders.state.partition_epoch
    assert not move(orders, [1, 2, 3])
    assert (placement(orders)[2], orders.summary) == ([4, 5], (5, {4, 5}, 0, epoch + 1))

    sim.release(lagging[1])
    orders.await_isr(1, 4, 5)
    assert orders.summary == (5, {1, 4, 5}, 0, epoch + 2)

    sim.release(lagging[2])
    orders.await_isr(1, 2)
    assert (placement(orders), orders.summary) == (([1, 2, 3], [], []), (1, {1, 2}, 1, epoch + 3))
    assert "I7_NEW_LEADER_ELECTED" in {mark.name for mark in sim.marks}


def test_r1_each_partition_is_judged_alone_and_a_bad_one_changes_nothing(sim):
    partitions = sim.create_topic("orders", *[(1, 2, 3)] * 5)
    before = [each.state for each in partitions]
    targets = {0: [], 1: [1, 1, 2], 2: [1, 2, 77], 3: None, 4: [3, 2, 1], 5: [1], -1: [1]}
    response = sim.ask(
        messages.ALTER_PARTITION_REASSIGNMENTS, requests.reassignment("orders", targets)
    )
    assert [each.error_code for each in response.responses[0].partitions] == [
        *[ErrorCode.INVALID_REPLICA_ASSIGNMENT] * 3,
        ErrorCode.NO_REASSIGNMENT_IN_PROGRESS,
        ErrorCode.NONE,
        *[ErrorCode.UNKNOWN_TOPIC_OR_PARTITION] * 2,
    ]
    assert [each.state for each in partitions[:4]] == before[:4]
    assert (placement(partitions[4]), partitions[4].summary) == (
        ([3, 2, 1], [], []),
        (1, {1, 2, 3}, 0, 1),
    )


def test_r1_a_request_may_forbid_a_change_of_the_replication_factor(sim, orders):
    request = requests.reassignment("orders", {0: [1, 2]})
    request.allow_replication_factor_change = False
    [topic] = sim.ask(messages.ALTER_PARTITION_REASSIGNMENTS, request).responses
    assert topic.partitions[0].error_code == ErrorCode.INVALID_REPLICATION_FACTOR
    assert orders.state.partition_epoch == 0


def test_e1_a_move_to_the_present_replicas_writes_nothing(sim, orders):
    end = sim.image.end_offset
    assert not move(orders, [1, 2, 3])
    assert sim.image.end_offset == end


def test_r3_a_dead_replica_that_stays_does_not_block_a_move(sim, orders):
    orders.commit(b"kept")
    sim.crash(2)
    assert not move(orders, [4, 2, 3])
    sim.run_until(lambda: placement(orders) == ([4, 2, 3], [], []))
    assert (orders.state.leader, orders.commit(b"next")) == (4, 1)


def test_r4_r5_cancelling_a_replaced_move_restores_the_original_members(sim, orders):
    orders.commit(b"kept")
    sim.hold_fetches(4), sim.hold_fetches(5)
    assert not move(orders, [1, 2, 4])
    assert not move(orders, [1, 2, 5])
    assert placement(orders) == ([1, 2, 5, 3, 4], [4, 5], [3, 4])
    assert not move(orders, None)
    assert (placement(orders), orders.summary[:3]) == (([1, 2, 3], [], []), (1, {1, 2, 3}, 1))
    sim.run_until(lambda: not has_log(sim, 4) and not has_log(sim, 5))


def test_r5_a_cancel_that_would_leave_too_few_in_sync_needs_the_aggressive_strategy(sim, orders):
    orders.commit(b"kept")
    sim.hold_fetches(5)
    assert not move(orders, [1, 4, 5])
    orders.await_isr(1, 2, 3, 4)
    sim.crash(2), sim.crash(3)
    before = orders.state
    assert move(orders, None) == ErrorCode.INVALID_REPLICA_ASSIGNMENT
    assert orders.state == before

    sim.invariants.within_budget = False
    assert not configure(sim, "orders", unclean_recovery_strategy="Aggressive")
    assert not move(orders, None)
    assert (sorted(orders.state.replicas), orders.state.isr) == ([1, 2, 3], (1,))


def test_r6_a_replica_dropped_while_its_broker_was_down_is_deleted_for_good(sim, orders):
    orders.commit(b"kept")
    sim.stop(3)
    assert not move(orders, [1, 2])
    assert has_log(sim, 3)
    sim.restart(3)
    sim.machines[3].power_off(torn=False)
    assert not has_log(sim, 3)


@pytest.mark.parametrize(("side", "broker"), [("leader", 1), ("follower", 4)])
def test_r7_a_throttle_slows_a_newcomer_to_its_rate_and_never_the_isr(sim, orders, side, broker):
    replicas, rate = f"{side}_replication_throttled_replicas", f"{side}_replication_throttled_rate"
    assert not configure(sim, "orders", **{replicas: f"0:{broker},0:2"})
    for each in (broker, 2):
        assert not configure(sim, broker=each, **{rate: 10_000})
    began = sim.now
    for _ in range(100):
        orders.commit(bytes(1000))
    assert sim.now - began < 1

    assert not move(orders, [1, 2, 4])
    sim.run_for(5)
    assert 45_000 < orders.replica(4).log.size < 75_000
    assert not configure(sim, broker=broker, **{rate: None})
    sim.run_until(lambda: not orders.state.is_reassigning, timeout=1)


def test_r7_a_throttle_spares_the_replicas_that_it_does_not_list(sim, orders):
    assert not configure(sim, "orders", leader_replication_throttled_replicas="1:1,0:2")
    assert not configure(sim, leader_replication_throttled_rate=0)
    orders.commit(b"kept")
    assert not move(orders, [1, 2, 4])
    sim.run_until(lambda: not orders.state.is_reassigning, timeout=1)

    assert not configure(sim, "orders", leader_replication_throttled_replicas="*")
    assert not move(orders, [1, 2, 5])
    assert not sim.reaches(lambda: orders.values_on(5) if orders.replica(5) else None, 10)
