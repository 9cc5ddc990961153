"""How leaders propose changes to the ISR, and how the controller judges them."""

from itertools import pairwise

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import alter_partition
from tests.support.traffic import partitions_in

LAG_LIMIT = 30


def members(call):
    return {each.broker_id: each.broker_epoch for each in call.asked[0].new_isr_with_epochs}


def propose(sim, key, sender, epochs, isr, recovering=0):
    """The sender and the members are ids with broker epochs. Return an error or the answer."""
    proposal = alter_partition.RequestPartitionData(
        partition_index=key[1],
        leader_epoch=epochs[0],
        partition_epoch=epochs[1],
        leader_recovery_state=recovering,
        new_isr_with_epochs=[
            alter_partition.BrokerState(broker_id=broker, broker_epoch=epoch)
            for broker, epoch in isr
        ],
    )
    request = alter_partition.AlterPartitionRequest(
        broker_id=sender[0],
        broker_epoch=sender[1],
        topics=[alter_partition.RequestTopicData(topic_id=key[0], partitions=[proposal])],
    )
    reply = sim.ask_voter(alter_partition.API, request)
    return reply.error_code or partitions_in(reply)[0].error_code or partitions_in(reply)[0]


def rejoin_unseen(sim, orders, rewrite=None):
    """Have broker 3 proposed while the leader can learn the outcome only from the reply."""
    sim.stop(3)
    stalled = sim.hold_fetches(3)
    sim.restart(3)
    sim.run_for(0.1)
    late = sim.hold_metadata(1)
    calls = sim.watch(alter_partition.API, 1, rewrite=rewrite)
    sim.release(stalled)
    sim.run_for(1)
    return calls, late


def answering(error):
    def rewrite(call):
        call.told[0].error_code = error

    return rewrite


def test_i1_an_idle_follower_with_every_record_never_lags(sim, orders):
    orders.commit(b"a")
    sim.stall(3)
    assert not sim.reaches(lambda: orders.state.partition_epoch, 3 * LAG_LIMIT)


@pytest.mark.parametrize(("bytes_a_fetch", "stays"), [(2**20, True), (1, False)])
def test_i1_a_follower_that_is_never_at_the_end_stays_if_it_reaches_the_previous_end(
    simulate, bytes_a_fetch, stays
):
    sim = simulate(replica_fetch_max_bytes=bytes_a_fetch, replica_lag_time_max_ms=4000)
    orders = sim.create_partition(replicas=(1, 2), min_isr=1)
    [gate] = sim.stall(2)
    for _ in range(10):
        orders.write(b"a", acks=1)
        orders.write(b"b", acks=1)
        sim.run_for(1)
        # Exactly one fetch gets through, when the leader's end has already moved on.
        waiting = sim.fabric.held(gate)
        sim.release(gate)
        gate = sim.fabric.hold(
            lambda packet, waiting=waiting: (
                (packet.source, packet.destination) == ("node2", "node1") and packet not in waiting
            )
        )
    assert (orders.state.partition_epoch == 0) == stays


def test_i2_i4_all_laggards_leave_in_one_proposal_after_the_lag_limit(sim, orders):
    calls = sim.watch(alter_partition.API)
    sim.stall(2, 3)
    orders.write(b"a", acks=1)
    assert not sim.reaches(lambda: calls, LAG_LIMIT - 1)
    sim.run_until(lambda: orders.state.isr == (1,), timeout=LAG_LIMIT / 2 + 1)
    [call] = calls
    assert members(call) == dict([sim.identity(1)])


def test_i3_a_follower_is_proposed_only_at_the_high_watermark(simulate):
    sim = simulate(replica_fetch_max_bytes=1)
    orders = sim.create_partition()
    sim.stop(3)
    for value in (b"a", b"b", b"c"):
        orders.commit(value)
    stalled = sim.hold_fetches(3)
    sim.restart(3)
    calls = sim.watch(alter_partition.API)
    sim.release(stalled)
    sim.run_until(lambda: calls)
    assert orders.values_on(3) == [b"a", b"b", b"c"]


def test_i3_a_follower_at_a_new_leaders_stale_high_watermark_is_not_proposed(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition(replicas=(1, 2, 3, 4))
    sim.stop(4)
    sim.hold_fetches(4)
    sim.restart(4)
    sim.hold(3, 2, messages.FETCH)
    orders.commit(b"committed")
    sim.crash(1)
    sim.run_until(lambda: orders.leads(2))

    calls = sim.watch(alter_partition.API)
    assert orders.read(0, sender=sim.identity(4)).high_watermark == 0
    assert not sim.reaches(lambda: calls, 1)


def test_i3_a_follower_is_proposed_only_while_active_under_the_epoch_of_its_fetch(sim, orders):
    silenced = sim.silence(3)
    calls = sim.watch(alter_partition.API)
    assert not sim.reaches(lambda: calls, 2)

    stalled = sim.stall(3)
    sim.release(silenced)
    sim.run_for(3)
    assert sim.image.brokers[3].active
    assert not orders.read(sender=(3, sim.identity(3)[1] + 1)).error_code
    assert not sim.reaches(lambda: calls, 1)

    sim.release(*stalled)
    orders.await_isr(1, 2, 3)


def test_i4_a_proposal_carries_the_epochs_and_is_the_only_one_pending(simulate):
    sim = simulate(brokers=(1, 2, 3, 4, 5))
    orders = sim.create_partition(replicas=(1, 2, 3, 4, 5))
    sim.hold(3, 2, messages.FETCH)
    for broker in (4, 5, 1):
        sim.stop(broker)
    calls = sim.watch(alter_partition.API)
    held = sim.hold(2, api=alter_partition.API)
    sim.restart(4)
    sim.run_until(lambda: calls)
    sim.restart(5)
    sim.run_for(1)

    [call] = calls
    request, [proposal] = call.request, call.asked
    assert (call.version, (request.broker_id, request.broker_epoch)) == (3, sim.identity(2))
    assert (proposal.leader_epoch, proposal.partition_epoch) == orders.summary[2:] == (1, 3)
    assert members(call) == dict([sim.identity(2), (3, -1), sim.identity(4)])
    sim.release(held)
    orders.await_isr(2, 3, 4, 5)


def test_i5_an_addition_counts_from_before_it_is_sent(sim, orders):
    sim.stop(3)
    sim.hold(1, api=alter_partition.API)
    sim.restart(3)
    sim.run_for(1)
    sim.stall(3)
    assert orders.state.isr == (1, 2)
    # Beyond the lag limit, only the maximal ISR can be what holds the write back.
    assert orders.write(b"a", timeout=2 * LAG_LIMIT).error == ErrorCode.REQUEST_TIMED_OUT


def test_i5_a_removal_counts_only_once_it_is_confirmed(sim, orders):
    sim.stall(3)
    held = sim.hold(1, api=alter_partition.API)
    pending = orders.send(b"a")
    sim.run_until(lambda: sim.fabric.held(held))
    assert not sim.reaches(pending.done, 5)
    sim.release(held)
    assert sim.finish(pending).acknowledged


def test_i6_e8_the_controller_checks_in_order(sim, orders):
    sim.crash(1)
    before, key = orders.state, orders.key
    dead, leader, follower = map(sim.identity, (1, 2, 3))
    unknown, twice = (b"u" * 16, 5), [dead, dead]
    # Each proposal also has the faults that are checked after the one that it is refused for.
    for expected, arguments in [
        (ErrorCode.STALE_BROKER_EPOCH, (unknown, (3, -5), (0, 2), twice)),
        (ErrorCode.UNKNOWN_TOPIC_ID, (unknown, follower, (0, 2), twice)),
        (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ((key[0], 5), follower, (0, 2), twice)),
        (ErrorCode.NOT_CONTROLLER, (key, follower, (0, 2), twice)),
        (ErrorCode.NOT_CONTROLLER, (key, follower, (2, 0), twice)),
        (ErrorCode.FENCED_LEADER_EPOCH, (key, follower, (0, 0), twice)),
        (ErrorCode.INVALID_REQUEST, (key, follower, (1, 0), [leader, dead])),
        (ErrorCode.INVALID_UPDATE_VERSION, (key, leader, (1, 0), twice)),
        (ErrorCode.INVALID_REQUEST, (key, leader, (1, 1), [leader, *twice])),
        (ErrorCode.INVALID_REQUEST, (key, leader, (1, 1), [leader, (4, -1)])),
        (ErrorCode.INVALID_REQUEST, (key, leader, (1, 1), [dead])),
        (ErrorCode.INVALID_REQUEST, (key, leader, (1, 1), [])),
        (ErrorCode.INVALID_REQUEST, (key, leader, (1, 1), [leader], 1)),
    ]:
        assert propose(sim, *arguments) == expected
    assert orders.state == before


@pytest.mark.parametrize("member", ["inactive", "of another epoch"])
def test_i6_i7_an_ineligible_member_voids_every_copy_of_the_proposal(sim, orders, member):
    sim.crash(3)
    leader = sim.identity(1)
    isr = [leader, sim.identity(3) if member == "inactive" else (2, sim.identity(2)[1] + 1)]
    assert propose(sim, orders.key, leader, (0, 1), isr) == ErrorCode.INELIGIBLE_REPLICA
    assert orders.summary == (1, {1, 2}, 0, 2)
    assert propose(sim, orders.key, leader, (0, 1), isr) == ErrorCode.INVALID_UPDATE_VERSION


def test_i7_acceptance_always_makes_a_new_state_and_returns_it(sim, orders):
    answer = propose(sim, orders.key, sim.identity(1), (0, 0), [sim.identity(1), (2, -1), (3, -1)])
    returned = (answer.leader_id, set(answer.isr), answer.leader_epoch, answer.partition_epoch)
    assert returned == orders.summary == (1, {1, 2, 3}, 0, 1)


def test_i8_success_installs_the_isr_without_waiting_for_metadata(sim, orders):
    rejoin_unseen(sim, orders)
    assert orders.replica(1).partition == orders.state
    assert orders.summary == (1, {1, 2, 3}, 0, 2)


def test_i8_a_reply_to_a_proposal_that_is_no_longer_pending_is_ignored(sim, orders):
    sim.stop(3)
    replies = sim.hold(9, 1, alter_partition.API)
    sim.restart(3)
    orders.await_isr(1, 2, 3)
    sim.crash(2)
    sim.run_until(lambda: orders.leads(1))
    assert sim.fabric.held(replies)
    sim.release(replies)
    assert not sim.reaches(lambda: orders.replica(1).partition.isr != (1, 3), 1)


def claim_another_leader_epoch(call):
    call.told[0].leader_epoch += 1


@pytest.mark.parametrize(
    "error",
    [
        None,
        ErrorCode.FENCED_LEADER_EPOCH,
        ErrorCode.INVALID_UPDATE_VERSION,
        ErrorCode.INVALID_REQUEST,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.NEW_LEADER_ELECTED,
    ],
    ids=lambda error: error.name if error else "success in another leader epoch",
)
def test_i8_i10_t7_a_proposal_that_may_have_been_applied_waits_for_metadata(sim, orders, error):
    calls, late = rejoin_unseen(
        sim, orders, answering(error) if error else claim_another_leader_epoch
    )
    replica = orders.replica(1)
    assert len(calls) == 1
    assert (replica.partition.isr, replica.leadership.maximal_isr) == ((1, 2), (1, 2, 3))
    sim.release(late)
    sim.run_until(lambda: orders.leads(1))
    assert replica.leadership.proposal is None


def test_i9_h3_an_ineligible_replica_rolls_the_proposal_back_and_frees_writes(sim, orders):
    sim.stop(3)
    held = sim.hold(1, api=alter_partition.API)
    sim.restart(3)
    sim.run_until(lambda: sim.fabric.held(held))
    sim.crash(3)
    pending = orders.send(b"a")
    assert not sim.reaches(pending.done, 0.5)
    sim.hold_metadata(1)
    sim.release(held)
    assert sim.finish(pending, timeout=0.1).acknowledged
    assert orders.replica(1).leadership.maximal_isr == (1, 2)


@pytest.mark.parametrize("error", [ErrorCode.NOT_CONTROLLER, ErrorCode.UNKNOWN_SERVER_ERROR])
def test_i9_i10_after_any_other_error_it_is_resent_unchanged(sim, orders, error):
    calls, _ = rejoin_unseen(sim, orders, answering(error))
    assert len(calls) > 10
    for earlier, later in pairwise(calls):
        assert later.request == earlier.request
        assert later.sent_at - earlier.answered_at == pytest.approx(0.05, abs=0.005)
    assert orders.replica(1).leadership.maximal_isr == (1, 2, 3)


def test_i10_a_proposal_without_an_answer_is_resent_unchanged(sim, orders):
    sim.stop(3)
    calls, held = sim.watch(alter_partition.API), sim.hold(1, api=alter_partition.API)
    sim.restart(3)
    sim.run_until(lambda: len(calls) == 2)
    assert calls[0].request == calls[1].request
    sim.release(held)
    sim.run_for(1)
    assert orders.summary == (1, {1, 2, 3}, 0, 2)
