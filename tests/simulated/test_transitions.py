"""What a replica keeps and forgets when its partition's metadata changes."""

from msgspec.structs import replace

from floodmark.metadata.records import NO_LEADER
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode

LAG_LIMIT = 30


def test_t1_a_new_leader_stops_fetching_and_gives_its_isr_a_whole_lag_period(sim, orders):
    orders.commit(b"a")
    sim.run_for(LAG_LIMIT + 10)
    sim.hold(3, 2, messages.FETCH)
    sim.silence(1)
    sim.run_until(lambda: orders.leads(2))
    fetches, leadership = sim.watch_fetches(2), orders.replica(2).leadership
    assert (leadership.epoch_start_offset, leadership.followers[3].position) == (1, -1)
    assert not sim.reaches(lambda: 3 not in orders.state.isr, LAG_LIMIT - 0.1)
    orders.await_isr(2)
    assert not fetches


def test_t1_a_new_leader_does_not_wait_for_replicas_outside_its_isr(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition(replicas=(1, 2, 3, 4))
    orders.push_out(4)
    sim.crash(1)
    assert orders.write(b"a", timeout=1).acknowledged


def test_t2_a_change_of_isr_alone_is_no_election(sim, orders):
    orders.commit(b"a")
    sim.stall(3)
    pending = orders.send(b"b")
    sim.run_for(0.1)
    # Broker 2 has shown that it holds the write, and from here on cannot show it again.
    sim.stall(2)
    sim.crash(3)
    assert sim.finish(pending, timeout=0.1).acknowledged
    assert orders.replica(1).leadership.epoch_start_offset == 0


def test_t3_a_leader_elected_again_forgets_its_followers_and_keeps_parked_writes(sim, pair):
    pair.commit(b"a")
    stalled = sim.stall(2)
    pending = pair.send(b"b")
    sim.run_until(lambda: len(pair.values_on(1)) == 2)
    late = sim.hold_metadata(1)
    sim.crash(2)
    sim.release(sim.silence(1))
    sim.run_until(lambda: pair.state.leader == 1)
    sim.release(late)
    sim.run_until(lambda: pair.leads(1))

    leadership = pair.replica(1).leadership
    assert pair.state.leader_epoch == 2
    assert (leadership.epoch_start_offset, leadership.followers[2].position) == (2, -1)
    sim.release(*stalled)
    sim.restart(2)
    assert sim.finish(pending).offset == 1


def test_t4_a_demoted_leader_refuses_writes_and_follows_from_its_log_end(sim, orders):
    orders.commit(b"a")
    fetches = sim.watch_fetches(1, 2)
    sim.silence(1)
    sim.run_until(lambda: fetches)
    assert (fetches[0].asked[0].fetch_offset, fetches[0].asked[0].current_leader_epoch) == (1, 1)
    assert orders.write(b"b", to=1, acks=1).error == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert orders.replica(1).leadership is None


def test_t5_a_follower_fetches_on_undisturbed_within_one_leader_epoch(sim, orders):
    sim.run_for(1)
    fetches = sim.watch_fetches(2, 1)
    sim.crash(3)
    sim.run_for(2)
    assert orders.replica(2).partition.isr == (1, 2)
    assert len({(call.connection, call.request.session_id) for call in fetches}) == 1
    assert not any(call.asked or call.request.forgotten_topics_data for call in fetches)


def test_t6_a_follower_waits_while_there_is_no_leader(sim, orders):
    orders.push_out(3)
    sim.stop(2)
    sim.stop(1)
    sim.run_until(lambda: orders.replica(3).partition.leader == NO_LEADER)
    fetches = sim.watch_fetches(3)
    assert not sim.reaches(lambda: fetches, 10)
    sim.restart(2)
    sim.run_until(lambda: fetches)
    assert fetches[0].destination == "node2"


def test_t6_a_follower_that_missed_epochs_reconciles_with_what_looks_like_the_same_leader(sim):
    orders = sim.create_partition()
    orders.commit(b"shared")
    late, silenced = sim.hold_metadata(3), sim.silence(3)
    orders.strand(b"lost")
    orders.write(b"instead", acks=1)
    sim.restart(1)
    orders.await_isr(1, 2)
    sim.stop(2)

    assert orders.state.leader == orders.replica(3).partition.leader == 1
    assert orders.values_on(3) == [b"shared", b"lost"]
    sim.release(late, silenced)
    sim.restart(2)
    assert orders.await_agreement() == [b"shared", b"instead"]


def test_t7_metadata_that_is_not_strictly_newer_leaves_a_pending_proposal_alone(sim, orders):
    sim.stop(3)
    sim.hold(1, api=messages.ALTER_PARTITION)
    sim.restart(3)
    replica = orders.replica(1)
    sim.run_until(lambda: replica.leadership.proposal)
    current, proposal = replica.partition, replica.leadership.proposal
    for epoch in (current.partition_epoch - 1, current.partition_epoch):
        replica.apply(replace(current, isr=(1,), partition_epoch=epoch))
        assert (replica.partition, replica.leadership.proposal) == (current, proposal)

    sim.crash(2)
    sim.run_until(lambda: orders.leads(1))
    assert replica.leadership.proposal is not proposal
