"""Who leads next, and recovery when no replica is known to be complete."""

import pytest

from floodmark.metadata.records import NO_LEADER
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import alter_partition
from tests.support.traffic import partitions_in

REPORT_TIMEOUT = 5


def eligibility(partition):
    return set(partition.state.isr), set(partition.state.elr), set(partition.state.last_known_elr)


def leader_appears(partition, timeout):
    return partition.sim.reaches(lambda: partition.state.leader != NO_LEADER, timeout)


def leave_only_an_outsider(sim, **settings):
    """Brokers 1 and 2 crash as the ELR. Broker 3 runs, and lacks the last committed record."""
    orders = sim.create_partition(**settings)
    orders.commit(b"everywhere")
    stalled = sim.stall(3)
    sim.stop(3)
    orders.commit(b"not on 3")
    sim.crash(2)
    sim.crash(1)
    sim.release(*stalled)
    return orders


def test_e1_each_change_raises_the_partition_epoch_and_a_new_leader_the_leader_epoch(sim, orders):
    summaries = []
    for broker in (3, 1, 2):
        sim.crash(broker)
        summaries.append(orders.summary)
    assert summaries == [(1, {1, 2}, 0, 1), (2, {2}, 1, 2), (NO_LEADER, set(), 2, 3)]


def test_e1_events_that_alter_nothing_write_nothing(sim, pair):
    before = pair.state
    sim.crash(3)
    sim.restart(3)
    end = sim.image.end_offset
    sim.run_for(60)
    assert (pair.state, sim.image.end_offset) == (before, end)


def test_e2_only_those_who_leave_an_isr_below_the_minimum_stay_eligible(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition(replicas=(1, 2, 3, 4), min_isr=3)
    steps = []
    for broker in (4, 3, 2):
        sim.crash(broker)
        steps.append(eligibility(orders))
    for broker, isr in ((2, (1, 2)), (4, (1, 2, 4))):
        sim.restart(broker)
        orders.await_isr(*isr)
        steps.append(eligibility(orders))
    assert steps == [
        ({1, 2, 3}, set(), set()),
        ({1, 2}, {3}, set()),
        ({1}, {2, 3}, set()),
        ({1, 2}, {3}, set()),
        ({1, 2, 4}, set(), set()),
    ]


def test_e3_a_leader_stays_and_its_successor_comes_by_replica_order(sim):
    orders = sim.create_partition(replicas=(1, 3, 2))
    sim.stop(3)
    sim.restart(3)
    orders.await_agreement()
    assert orders.state.isr == (1, 2, 3)
    sim.crash(1)
    sim.restart(1)
    orders.await_agreement()
    assert orders.state.leader == 3


def test_e3_an_active_eligible_replica_takes_over_from_an_empty_isr(sim):
    orders = sim.create_partition(min_isr=3)
    orders.commit(b"safe")
    sim.stop(2)
    orders.push_out(3)
    sim.crash(1)
    assert (orders.state.leader, eligibility(orders)) == (3, ({3}, {1, 2}, set()))
    assert not orders.state.recovering


def test_e4_a_new_partition_starts_with_its_active_replicas(sim):
    sim.crash(1)
    assert sim.create_partition(replicas=(1, 3, 2)).summary == (3, {2, 3}, 0, 0)


def test_e4_unfencing_elects_an_eligible_replica_but_no_outsider(sim, orders):
    for broker in (3, 2, 1):
        sim.stop(broker)
    sim.restart(3)
    assert not leader_appears(orders, 2 * REPORT_TIMEOUT)
    sim.restart(2)
    assert (orders.state.leader, orders.state.recovering) == (2, False)


@pytest.mark.parametrize(
    ("settings", "recovers"),
    [
        ({}, False),
        ({"unclean_leader_election_enable": True}, True),
        ({"unclean_recovery_strategy": "Aggressive"}, True),
        ({"unclean_recovery_strategy": "Balanced", "unclean_leader_election_enable": True}, False),
        ({"unclean_recovery_strategy": "None", "unclean_leader_election_enable": True}, False),
    ],
)
def test_e5_e6_only_aggressive_gives_up_on_eligible_replicas(sim, settings, recovers):
    orders = leave_only_an_outsider(sim, **settings)
    sim.invariants.within_budget = not recovers
    sim.restart(3)
    assert not leader_appears(orders, REPORT_TIMEOUT - 0.1)
    assert leader_appears(orders, 3 * REPORT_TIMEOUT) == recovers
    assert eligibility(orders) == (({3}, set(), {1, 2}) if recovers else (set(), {1, 2}, set()))
    assert sim.said("What only the absent replicas held is lost") == recovers


@pytest.mark.parametrize("strategy", ["Balanced", "Aggressive", "None"])
def test_e5_e6_with_every_report_in_all_but_none_decide_at_once(sim, strategy):
    orders = leave_only_an_outsider(sim, unclean_recovery_strategy=strategy)
    sim.restart(1, 2, 3)
    assert leader_appears(orders, 0.1) == (strategy != "None")
    assert leader_appears(orders, 3 * REPORT_TIMEOUT) == (strategy != "None")


def test_e6_e7_balanced_awaits_all_last_known_replicas_and_others_only_briefly(sim):
    orders = leave_only_an_outsider(sim)
    sim.machines[1].wipe()
    reports = sim.hold(2, api=private.REPORT_LOGS)
    sim.restart(1, 2)
    assert not leader_appears(orders, 3 * REPORT_TIMEOUT)
    assert eligibility(orders) == (set(), set(), {1, 2})

    sim.release(reports)
    assert not leader_appears(orders, REPORT_TIMEOUT - 0.1)
    assert leader_appears(orders, 3)
    assert (orders.state.leader, eligibility(orders)) == (2, ({2}, set(), {1}))
    sim.restart(3)
    assert orders.await_agreement() == [b"everywhere", b"not on 3"]


def test_e6_a_running_broker_reports_at_once_and_with_every_heartbeat(sim, orders):
    orders.commit(b"a", b"b")
    orders.push_out(3)
    reports = sim.watch(private.REPORT_LOGS, 3)
    sim.crash(2)
    sim.crash(1)
    sim.run_until(lambda: reports, timeout=0.1)
    sim.run_until(lambda: len(reports) == 3, timeout=4.5)
    [report] = reports[-1].request.logs
    assert (report.leader_epoch, report.end_offset) == (orders.state.leader_epoch, 2)
    assert [(each.epoch, each.start_offset) for each in report.epochs] == [(0, 0)]


@pytest.mark.parametrize("fault", [None, "leader epoch", "broker epoch", "fenced"])
def test_e6_a_report_counts_only_under_the_current_epochs(sim, fault):
    alone = sim.create_partition(replicas=(1,))
    sim.crash(1)
    old_epoch = sim.identity(1)[1]
    sim.hold(1, api=private.REPORT_LOGS)
    sim.restart(1)
    if fault == "fenced":
        sim.crash(1)
    leader_epoch = alone.state.leader_epoch - (fault == "leader epoch")
    request = private.ReportLogsRequest(
        broker_id=1,
        broker_epoch=old_epoch if fault == "broker epoch" else sim.identity(1)[1],
        logs=[private.LogReport(topic_id=alone.key[0], leader_epoch=leader_epoch)],
    )
    sim.ask_voter(private.REPORT_LOGS, request)
    assert leader_appears(alone, 2 * REPORT_TIMEOUT) == (fault is None)


def test_e6_a_new_controller_learns_the_reports_again(sim):
    orders = leave_only_an_outsider(sim)
    sim.restart(1, 2)
    sim.run_for(1)
    sim.machines[9].power_off()
    sim.restart(9)
    assert leader_appears(orders, REPORT_TIMEOUT + 4)
    assert orders.state.leader == 1


def test_e7_an_outsider_whose_log_extends_the_best_one_wins_instead(sim, orders):
    orders.commit(b"only copy")
    sim.invariants.within_budget = False
    for broker in (3, 2, 1):
        sim.crash(broker)
    for broker in (1, 2):
        sim.machines[broker].wipe()
    sim.restart(1, 2, 3)
    assert orders.await_agreement() == [b"only copy"]
    assert orders.state.leader == 3


def test_e7_a_leader_that_appears_meanwhile_ends_the_recovery(sim):
    orders = sim.create_partition(unclean_recovery_strategy="Aggressive")
    for broker in (3, 2, 1):
        sim.stop(broker)
    sim.restart(3)
    sim.run_for(REPORT_TIMEOUT - 1)
    sim.restart(2)
    sim.run_for(2 * REPORT_TIMEOUT)
    assert orders.summary[:3] == (2, {2, 3}, 2)
    assert not sim.said("leads with the best log")


def test_e8_a_recovered_leader_says_so_at_once_and_may_not_grow_its_isr_before(sim, pair):
    for broker in (2, 1):
        sim.crash(broker)
    calls, held = sim.watch(alter_partition.API), sim.hold(1, api=alter_partition.API)
    sim.restart(1, 2)
    sim.run_until(lambda: calls, timeout=0.1)
    request, [proposal] = calls[0].request, calls[0].asked
    assert pair.state.recovering
    assert (proposal.leader_recovery_state, len(proposal.new_isr_with_epochs)) == (0, 1)

    proposal.leader_recovery_state = 1
    proposal.new_isr_with_epochs.append(alter_partition.BrokerState(broker_id=2))
    [answer] = partitions_in(sim.ask_voter(messages.ALTER_PARTITION, request))
    assert answer.error_code == ErrorCode.INVALID_REQUEST
    sim.release(held)
    pair.await_agreement()
    assert not pair.state.recovering


@pytest.mark.parametrize("seed", range(3))
def test_killing_every_node_at_once_loses_no_acknowledged_record(simulate, seed):
    sim = simulate(voters=(1, 2, 3), seed=seed)
    partitions = sim.create_topic("orders", (1, 2, 3), (2, 3, 1), min_insync_replicas=2)
    for partition in partitions:
        partition.commit(b"kept")
    for machine in sim.machines.values():
        machine.kill()
    sim.start()
    for partition in partitions:
        assert partition.await_agreement() == [b"kept"]
        assert partition.commit(b"next") == 1
