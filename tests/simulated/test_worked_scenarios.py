"""Whole stories, with every state on the way. A summary is leader, ISR and the two epochs."""

from floodmark.metadata.records import NO_LEADER
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.sim.clients import BROKER_PORT
from tests.support.scenario import LATEST
from tests.support.wire_requests import fetching


def test_w1_a_delayed_proposal_cannot_admit_a_broker_that_came_back_empty(simulate):
    sim = simulate(brokers=(1, 2))
    orders = sim.create_partition(replicas=(1, 2), min_isr=1)
    lagging = orders.push_out(2)
    assert orders.summary == (1, {1}, 0, 1)

    proposals = sim.hold(1, api=messages.ALTER_PARTITION, requests=True)
    sim.release(lagging)
    sim.run_until(lambda: sim.fabric.held(proposals))
    leadership = orders.replica(1).leadership
    assert leadership.maximal_isr == (1, 2)

    first_epoch = sim.image.brokers[2].epoch
    sim.machines[2].wipe()
    fetches = sim.hold_fetches(2)
    sim.restart(2)
    assert sim.image.brokers[2].epoch > first_epoch
    assert orders.summary == (1, {1}, 0, 1)

    sim.release(proposals)
    sim.run_until(lambda: leadership.proposal is None)
    assert orders.summary == (1, {1}, 0, 2)
    assert leadership.maximal_isr == (1,)

    sim.release(fetches)
    assert orders.await_agreement() == [b"lag"]
    assert orders.summary == (1, {1, 2}, 0, 3)


def test_w4_fetch_sessions_carry_only_what_changed(sim):
    calls = sim.watch_fetches(follower=3, leader=2)
    # Broker 3 hears of the topic last, so that broker 2 already leads when it first fetches.
    late = sim.hold_metadata(3)
    sim.scheduler.after(0.2, lambda: sim.release(late))
    _, first, _ = sim.create_topic("orders", (1, 2, 3), (2, 1, 3), (2, 3, 1))
    sim.run_until(lambda: len(calls) == 2)

    sessions = {
        (end.host, end.peer.host)
        for end in sim.fabric.ends
        if end.dialled and end.address.port == BROKER_PORT and end.host != "node9"
    }
    assert sessions == {
        ("node2", "node1"),
        ("node3", "node1"),
        ("node1", "node2"),
        ("node3", "node2"),
    }
    assert (calls[0].request.session_epoch, [each.partition for each in calls[0].asked]) == (
        0,
        [1, 2],
    )
    assert [each.partition_index for each in calls[0].told] == [1, 2]
    assert calls[0].reply.session_id > 0
    assert (calls[1].request.session_id, calls[1].request.session_epoch) == (
        calls[0].reply.session_id,
        1,
    )
    assert calls[1].asked == []

    first.send(b"one")
    sim.run_until(lambda: len(calls) == 3)
    assert [(each.partition_index, bool(each.records)) for each in calls[1].told] == [(1, True)]
    assert calls[2].request.session_epoch == 2
    assert [(each.partition, each.fetch_offset) for each in calls[2].asked] == [(1, 1)]

    sim.run_until(lambda: first.replica(2).high_watermark == 1)
    repeated = fetching(
        sender=sim.identity(3),
        session_id=calls[0].reply.session_id,
        session_epoch=2,
    )
    assert sim.ask(messages.FETCH, repeated, 2).error_code == ErrorCode.INVALID_FETCH_SESSION_EPOCH


def test_w5_followers_reconcile_with_a_new_leader_by_epoch(simulate):
    sim = simulate(brokers=(101, 102, 103))
    orders = sim.create_partition(replicas=(101, 103, 102))
    orders.commit(b"0", b"1")
    sim.run_until(lambda: orders.replica(103).high_watermark == 2)
    sim.run_for(0.01)
    stalled_103 = sim.hold_fetches(103)
    orders.write(b"2", acks=1)
    sim.run_until(lambda: sim.fabric.held(stalled_103))
    for value in (b"lost 3", b"lost 4"):
        orders.write(value, acks=1)
    sim.run_until(lambda: orders.replica(102).log.end_offset == 5)
    assert [orders.replica(each).log.end_offset for each in (101, 103, 102)] == [5, 3, 5]

    stalled_102 = sim.hold(102, 103, messages.FETCH, requests=True)
    silenced = sim.isolate(101)
    sim.run_until(lambda: orders.leads(103))
    assert orders.summary == (103, {102, 103}, 1, 1)
    assert (
        orders.replica(103).leadership.epoch_start_offset,
        orders.replica(103).high_watermark,
    ) == (
        3,
        2,
    )
    assert orders.list_offset(LATEST).error_code == ErrorCode.OFFSET_NOT_AVAILABLE
    assert orders.list_offset(LATEST, version=4).error_code == ErrorCode.LEADER_NOT_AVAILABLE
    orders.write(b"3", b"4", acks=1)

    def steps(calls):
        positions = [
            (each.fetch_offset, each.last_fetched_epoch) for call in calls for each in call.asked
        ]
        answers = [each for call in calls for each in call.told if not each.error_code]
        divergence = answers[0].diverging_epoch
        return (
            positions,
            (divergence.epoch, divergence.end_offset),
            [each.high_watermark for each in answers],
        )

    seen = sim.watch_fetches(follower=102, leader=103)
    sim.lose(stalled_102)
    sim.run_until(lambda: orders.replica(102).high_watermark == 5)
    assert steps(seen) == ([(5, 0), (3, 0), (5, 1)], (0, 3), [2, 3, 5])

    admissions = []
    seen = sim.watch_fetches(follower=101, leader=103)
    sim.fabric.observers.append(
        lambda packet: (
            packet.api_key == messages.ALTER_PARTITION.key and admissions.append(len(seen))
        )
    )
    sim.release(silenced, stalled_103)
    assert orders.await_agreement() == [b"0", b"1", b"2", b"3", b"4"]
    assert steps(seen)[:2] == ([(5, 0), (3, 0), (5, 1)], (0, 3))
    assert admissions[0] >= 3
    assert orders.summary == (103, {101, 102, 103}, 1, 2)


def eligibility(orders):
    return orders.summary, set(orders.state.elr), set(orders.state.last_known_elr)


def lose_every_replica(sim, orders):
    orders.commit(b"safe")
    orders.push_out(3)
    assert eligibility(orders) == ((1, {1, 2}, 0, 1), set(), set())
    sim.run_until(lambda: orders.replica(1).high_watermark == 2)

    isolated = sim.isolate(2)
    sim.run_until(lambda: orders.state.elr and orders.leads(1))
    assert eligibility(orders) == ((1, {1}, 0, 2), {2}, set())
    assert orders.write(b"uncommitted", acks=1).acknowledged
    assert orders.write(b"refused").error == ErrorCode.NOT_ENOUGH_REPLICAS
    assert orders.replica(1).high_watermark == 2

    sim.machines[1].power_off(torn=False)
    sim.run_until(lambda: orders.state.leader == NO_LEADER)
    assert eligibility(orders) == ((NO_LEADER, set(), 1, 3), {1, 2}, set())
    return isolated


def test_w6a_an_eligible_replica_takes_over_from_an_empty_isr(sim, orders):
    sim.release(lose_every_replica(sim, orders))
    sim.run_until(lambda: orders.state.leader == 2)
    assert eligibility(orders) == ((2, {2}, 2, 4), {1}, set())

    sim.machines[1].start()
    sim.run_until(lambda: not orders.state.elr)
    assert eligibility(orders) == ((2, {2}, 2, 5), set(), {1})

    orders.await_isr(1, 2)
    assert eligibility(orders) == ((2, {1, 2}, 2, 6), set(), set())
    assert orders.consume_all() == [b"safe", b"lag"]


def test_w6b_the_longest_log_wins_when_every_eligible_replica_restarted_unclean(sim, orders):
    isolated = lose_every_replica(sim, orders)
    sim.restart(1)
    assert eligibility(orders) == ((NO_LEADER, set(), 1, 4), {2}, {1})
    assert orders.values_on(1) == []

    sim.machines[2].kill()
    sim.lose(isolated)
    sim.machines[2].start()
    sim.run_until(lambda: not orders.state.elr)
    assert eligibility(orders) == ((NO_LEADER, set(), 1, 5), set(), {1, 2})

    sim.run_until(lambda: orders.state.leader != NO_LEADER)
    assert eligibility(orders) == ((2, {2}, 2, 6), set(), {1})
    assert orders.state.recovering

    orders.await_isr(1, 2)
    assert not orders.state.recovering
    assert orders.consume_all() == [b"safe", b"lag"]
