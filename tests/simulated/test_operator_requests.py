"""Elections on request, more partitions, retiring a broker, and the descriptions of all these."""

from collections import Counter

import pytest

from floodmark.controller import elections
from floodmark.controller.elections import PREFERRED, UNCLEAN
from floodmark.metadata.records import NO_LEADER
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.create_partitions import CreatePartitionsAssignment
from floodmark.protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsRequest,
    RequestCursor,
)
from floodmark.protocol.messages.elect_leaders import ElectLeadersRequest
from floodmark.protocol.messages.unregister_broker import UnregisterBrokerRequest
from floodmark.sim import requests
from tests.support.operating import elect, move


def unregister(sim, broker):
    return sim.ask(messages.UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=broker)).error_code


@pytest.mark.parametrize("enabled", [True, False])
def test_e9_l4_preferred_leaders_return_at_the_next_check(simulate, monkeypatch, enabled):
    monkeypatch.setattr(elections, "MAX_PER_BATCH", 2)
    sim = simulate(auto_leader_rebalance_enable=enabled, leader_imbalance_check_interval_seconds=10)
    partitions = sim.create_topic("orders", *[(1, 2, 3)] * 5)
    sim.stop(1), sim.restart(1)
    sim.run_for(9 - sim.now)
    assert {each.state.leader for each in partitions} == {2}
    sim.run_for(2)
    assert {each.state.leader for each in partitions} == {1 if enabled else 2}


def test_e10_a_preferred_election_needs_the_preferred_replica_in_sync(sim, orders):
    assert elect(orders) == ErrorCode.ELECTION_NOT_NEEDED
    sim.crash(1)
    assert elect(orders) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
    sim.restart(1)
    orders.await_isr(1, 2, 3)
    assert not elect(orders)
    assert orders.leads(1)


def test_e10_an_election_of_everything_lists_only_what_it_tried(sim):
    _, second = sim.create_topic("orders", (1, 2, 3), (2, 3, 1))
    assert not move(second, [3, 2, 1])
    request = ElectLeadersRequest(election_type=PREFERRED, topic_partitions=None)
    [topic] = sim.ask(messages.ELECT_LEADERS, request).replica_election_results
    assert [(each.partition_id, each.error_code) for each in topic.partition_result] == [(1, 0)]
    assert second.state.leader == 3
    request.election_type = 5
    assert sim.ask(messages.ELECT_LEADERS, request).error_code == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize("controller_dies", [False, True])
def test_e10_l3_an_operator_overrides_the_wait_for_an_eligible_replica(simulate, controller_dies):
    sim = simulate(brokers=(1, 2, 3, 4), voters=(7, 8, 9))
    orders = sim.create_partition()
    assert elect(orders, UNCLEAN) == ErrorCode.ELECTION_NOT_NEEDED
    orders.commit(b"everywhere")
    sim.crash(3)
    orders.commit(b"given up")
    for broker in (2, 1):
        # A heartbeat that is still on its way would bring a dead broker back for a session.
        sim.run_for(0.1)
        sim.crash(broker)
    assert elect(orders, UNCLEAN) == ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE
    sim.restart(3)
    assert not sim.reaches(lambda: orders.state.leader != NO_LEADER, 30)

    sim.invariants.within_budget = False
    if controller_dies:
        sim.scheduler.after(2, sim.machines[sim.controller()].kill)
    assert not elect(orders, UNCLEAN)
    assert orders.state.leader == 3
    sim.restart(1, 2)
    assert orders.await_agreement() == [b"everywhere"]


def test_l3_e7_the_last_isr_member_returns_first_but_wiped_and_does_not_lead(sim, orders):
    orders.commit(b"first")
    sim.crash(3)
    orders.commit(b"second")
    sim.crash(2), sim.crash(1)
    sim.machines[1].wipe()
    sim.restart(1, 3)
    assert not sim.reaches(lambda: orders.state.leader != NO_LEADER, 60)
    sim.restart(2)
    assert orders.await_agreement() == [b"first", b"second"]


def test_new_partitions_even_out_the_topic_and_take_writes(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    [first, _] = sim.create_topic("orders", (1, 2), (2, 1))
    [result] = sim.ask(messages.CREATE_PARTITIONS, requests.more_partitions("orders", 4)).results
    partitions = sim.image.topics_by_name["orders"].partitions
    assert (result.error_code, sorted(each.leader for each in partitions)) == (0, [1, 2, 3, 4])
    assert Counter(each for one in partitions for each in one.replicas) == dict.fromkeys(
        sim.brokers, 2
    )
    assert type(first)(sim, "orders", (first.key[0], 3)).commit(b"new") == 0


@pytest.mark.parametrize(
    ("name", "count", "assignments", "error"),
    [
        ("missing", 2, None, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("orders", 1, None, ErrorCode.INVALID_PARTITIONS),
        ("orders", 2**31 - 1, None, ErrorCode.POLICY_VIOLATION),
        ("orders", 3, [[1, 2, 3]], ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ("orders", 2, [[1, 2]], ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ("orders", 2, [[1, 2, 77]], ErrorCode.INVALID_REPLICA_ASSIGNMENT),
    ],
)
def test_impossible_new_partitions_are_refused(sim, orders, name, count, assignments, error):
    request = requests.more_partitions(name, count)
    if assignments:
        request.topics[0].assignments = [
            CreatePartitionsAssignment(broker_ids=each) for each in assignments
        ]
    assert sim.ask(messages.CREATE_PARTITIONS, request).results[0].error_code == error
    assert len(sim.partition_keys()) == 1


def test_a_retired_broker_gets_nothing_new_and_its_replicas_can_be_moved(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition()
    orders.commit(b"kept")
    sim.crash(3)
    assert (unregister(sim, 3), unregister(sim, 3)) == (0, ErrorCode.BROKER_ID_NOT_REGISTERED)
    assert move(orders, [1, 3, 4]) == ErrorCode.INVALID_REPLICA_ASSIGNMENT
    assert not move(orders, [1, 2, 4])
    assert orders.await_agreement() == [b"kept"]


def test_b4_b8_a_retired_broker_is_no_longer_eligible_and_registers_again_if_it_lives(sim, orders):
    orders.push_out(3), orders.push_out(2)
    epoch = sim.image.brokers[2].epoch
    assert not unregister(sim, 2)
    assert (orders.state.elr, orders.state.last_known_elr) == ((), (2,))
    sim.run_until(lambda: 2 in sim.image.active_brokers())
    assert sim.image.brokers[2].epoch > epoch


def test_partitions_are_described_in_pages_with_their_eligible_replicas(sim):
    sim.create_topic("a", *[(1, 2, 3)] * 3, min_insync_replicas=2)
    sim.create_topic("b", (1,))
    sim.crash(3), sim.crash(2)
    sim.run_for(0.1)
    request, pages = DescribeTopicPartitionsRequest(response_partition_limit=2), []
    while True:
        response = sim.ask(messages.DESCRIBE_TOPIC_PARTITIONS, request)
        pages.append(
            [
                (topic.name, each.partition_index, list(each.eligible_leader_replicas))
                for topic in response.topics
                for each in topic.partitions
            ]
        )
        if (cursor := response.next_cursor) is None:
            break
        request.cursor = RequestCursor(
            topic_name=cursor.topic_name, partition_index=cursor.partition_index
        )
    assert pages == [[("a", 0, [2]), ("a", 1, [2])], [("a", 2, [2]), ("b", 0, [])]]


def test_without_a_controller_every_change_times_out_with_a_cause(sim, orders):
    sim.machines[9].kill()
    assert elect(orders) == ErrorCode.REQUEST_TIMED_OUT
    moved = sim.ask(
        messages.ALTER_PARTITION_REASSIGNMENTS, requests.reassignment("orders", {0: [1]})
    )
    [grown] = sim.ask(messages.CREATE_PARTITIONS, requests.more_partitions("orders", 2)).results
    for answer in (moved, grown):
        assert answer.error_code == ErrorCode.REQUEST_TIMED_OUT
        assert "most voters must be running" in answer.error_message
