"""Registration, heartbeats, fencing and stopping."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from floodmark.metadata.records import NO_LEADER, BrokerChanged, BrokerRegistered, PartitionChanged
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.broker_heartbeat import BrokerHeartbeatRequest
from floodmark.runtime.world import Address
from floodmark.sim.clients import BROKER_PORT
from floodmark.sim.disk import SimulatedDisk
from tests.support.simulated_files import end_offset_on_disk, log_bytes

SESSION_TIMEOUT, HEARTBEAT_INTERVAL = 9, 2
MARKER = "clean-shutdown"
STRANGER = 4


@pytest.fixture
def registration(sim):
    """The request with which broker 3 registered."""
    calls = sim.watch(messages.BROKER_REGISTRATION, 3)
    sim.stop(3)
    sim.restart(3)
    return calls[-1].request


def register(sim, registration, **changes):
    return sim.ask_voter(messages.BROKER_REGISTRATION, replace(registration, **changes))


def register_stranger(sim, registration, host="nowhere"):
    """Register a broker whose heartbeats the test sends itself."""
    listeners = [replace(registration.listeners[0], host=host)]
    return register(sim, registration, broker_id=STRANGER, listeners=listeners).broker_epoch


def heartbeat(sim, epoch, offset, **wishes):
    request = BrokerHeartbeatRequest(
        broker_id=STRANGER, broker_epoch=epoch, current_metadata_offset=offset, **wishes
    )
    return sim.ask_voter(messages.BROKER_HEARTBEAT, request)


def fenced(sim, broker):
    return lambda: sim.image.brokers[broker].fenced


def batches_since(sim, count):
    return sim.metadata_batches(9)[count:]


def test_b1_each_start_has_a_new_incarnation_and_gives_the_markers_epoch(sim):
    calls = sim.watch(messages.BROKER_REGISTRATION, 1)
    first = sim.image.brokers[1]
    sim.stop(1)
    sim.restart(1)
    after_stop = calls[-1].request
    sim.crash(1)
    sim.restart(1)
    after_crash = calls[-1].request
    assert (after_stop.previous_broker_epoch, after_crash.previous_broker_epoch) == (
        first.epoch,
        -1,
    )
    assert len({first.incarnation, after_stop.incarnation_id, after_crash.incarnation_id}) == 3


def test_b1_another_cluster_and_a_twin_of_a_live_broker_are_refused(sim, registration):
    end = sim.image.end_offset
    foreign = register(sim, registration, cluster_id="another")
    copy = register(sim, registration, incarnation_id=b"t" * 16)
    assert foreign.error_code == ErrorCode.INCONSISTENT_CLUSTER_ID
    assert copy.error_code == ErrorCode.DUPLICATE_BROKER_REGISTRATION
    assert sim.image.end_offset == end


def test_b2_a_broker_starts_fenced_with_its_records_offset_as_epoch(sim, registration):
    offset = sim.image.end_offset
    assert register_stranger(sim, registration) == offset
    assert sim.image.brokers[STRANGER].fenced
    assert register_stranger(sim, registration) == offset == sim.image.end_offset - 1


def test_b2_fencing_and_unfencing_keep_the_epoch(sim):
    before = sim.image.brokers[2]
    sim.release(sim.silence(2))
    sim.run_until(lambda: sim.image.brokers[2].active)
    assert sim.image.brokers[2] == before


def test_b3_a_starting_broker_drops_a_torn_tail_and_rebuilds_its_epochs(sim, pair):
    pair.commit(b"first")
    sim.stop(1)
    sim.restart(1)
    pair.await_agreement()
    pair.commit(b"second")
    sim.crash(1)
    drive = sim.machines[1].drive
    whole = log_bytes(drive, pair.directory)
    SimulatedDisk(drive).open(f"{pair.directory}/{0:020}.log").write(len(whole), whole[:65])

    sim.hold_fetches(1)
    sim.restart(1)
    assert log_bytes(drive, pair.directory) == whole
    assert pair.replica(1).log.epochs.entries == [(0, 0), (1, 1)]


def test_b3_nothing_leads_fetches_or_answers_before_the_broker_sees_its_registration(sim):
    led, _ = sim.create_topic("orders", (1, 2), (2, 1))
    led.commit(b"old")
    sim.crash(1)
    crashed_epoch = sim.identity(1)[1]
    registrations = sim.watch(messages.BROKER_REGISTRATION, 1)
    fetches, heartbeats = sim.watch_fetches(1), sim.watch(messages.BROKER_HEARTBEAT, 1)
    sim.machines[1].start()
    sim.run_until(lambda: registrations)
    late = sim.hold_metadata(1)
    assert not led.write(b"new", to=1, acks=1, timeout=5).acknowledged
    assert sim.identity(1)[1] > crashed_epoch
    assert (fetches, heartbeats, sim.machines[1].replicas) == ([], [], {})

    sim.release(late)
    assert led.await_agreement() == [b"old"]


def test_b4_an_idle_broker_sends_one_heartbeat_an_interval(sim):
    sim.run_for(1)
    calls = sim.watch(messages.BROKER_HEARTBEAT, 1)
    sim.run_until(lambda: len(calls) == 4)
    assert {round(b.sent_at - a.sent_at) for a, b in pairwise(calls)} == {HEARTBEAT_INTERVAL}


def test_b4_a_broker_is_unfenced_on_request_once_it_has_caught_up(sim, registration):
    epoch = register_stranger(sim, registration)
    assert heartbeat(sim, epoch, epoch - 1).is_fenced
    assert heartbeat(sim, epoch, epoch, want_fence=True).is_fenced
    assert heartbeat(sim, epoch + 1, epoch + 1).error_code == ErrorCode.STALE_BROKER_EPOCH
    assert sim.image.brokers[STRANGER].fenced
    assert not heartbeat(sim, epoch, epoch).is_fenced
    assert sim.image.brokers[STRANGER].active


def test_b4_a_broker_with_a_stale_epoch_starts_again_as_unclean(sim, registration):
    silenced = sim.silence(3)
    usurper = register(sim, registration, incarnation_id=b"u" * 16).broker_epoch
    calls = sim.watch(messages.BROKER_REGISTRATION, 3)
    sim.release(silenced)
    sim.run_until(lambda: sim.image.brokers[3].active)
    assert sim.identity(3)[1] > usurper
    assert calls[-1].request.previous_broker_epoch == -1
    assert calls[-1].request.incarnation_id != registration.incarnation_id


def test_b5_each_silent_broker_leaves_every_isr_in_the_batch_that_fences_it(sim):
    sim.create_topic("orders", (1, 2, 3), (2, 3, 1))
    count = len(sim.metadata_batches(9))
    for broker in (2, 3):
        sim.machines[broker].power_off()
    assert not sim.reaches(fenced(sim, 2), SESSION_TIMEOUT - HEARTBEAT_INTERVAL)
    sim.run_for(HEARTBEAT_INTERVAL + 1)
    summaries = [
        (change.broker_id, change.fenced, [set(each.partition.isr) for each in partitions])
        for change, *partitions in batches_since(sim, count)
    ]
    assert summaries in (
        [(first, True, [{1, second}] * 2), (second, True, [{1}] * 2)]
        for first, second in ((2, 3), (3, 2))
    )


def test_b5_a_new_controller_restarts_every_timer(sim):
    sim.machines[2].power_off()
    sim.run_for(SESSION_TIMEOUT - HEARTBEAT_INTERVAL)
    sim.machines[9].kill()
    sim.machines[9].start()
    assert not sim.reaches(fenced(sim, 2), SESSION_TIMEOUT - 0.1)
    sim.run_until(fenced(sim, 2), timeout=1)


def test_b5_brokers_without_a_controller_go_on_serving(sim, orders):
    sim.machines[9].power_off()
    sim.run_for(3 * SESSION_TIMEOUT)
    orders.commit(b"still here")
    assert orders.consume_all() == [b"still here"]


def test_b6_a_leader_stops_only_once_all_active_brokers_know_its_successor(sim, orders):
    late = sim.hold_metadata(3)
    sim.machines[1].stop()
    sim.run_for(1)
    assert orders.summary == (2, {2, 3}, 1, 1)
    assert sim.image.brokers[1].shutting_down and not sim.image.brokers[1].fenced
    assert orders.write(b"late", to=1, acks=1).error == ErrorCode.NOT_LEADER_OR_FOLLOWER

    sim.release(late)
    sim.run_until(lambda: sim.machines[1].node is None, timeout=0.5)
    assert sim.image.brokers[1].fenced


def test_b6_a_broker_that_leads_nothing_is_fenced_and_released_at_once(sim, orders):
    sim.hold_metadata(2)
    count = len(sim.metadata_batches(9))
    sim.machines[3].stop()
    sim.run_until(lambda: sim.machines[3].node is None, timeout=0.5)
    [(change, partition)] = batches_since(sim, count)
    assert change == BrokerChanged(3, fenced=True, shutting_down=True)
    assert partition.partition.isr == (1, 2)


def test_b6_an_unanswered_broker_stops_cleanly_after_one_session_timeout(sim, orders):
    sim.machines[9].power_off()
    sim.machines[1].stop()
    assert not sim.reaches(lambda: sim.machines[1].node is None, SESSION_TIMEOUT - 0.1)
    sim.run_until(lambda: sim.machines[1].node is None, timeout=1)
    assert MARKER in sim.files(1)


def test_b7_the_marker_appears_only_when_every_log_is_synced(sim):
    partitions = sim.create_topic("orders", *[(2, 1)] * 6)
    for partition in partitions:
        partition.commit(b"kept")
    machine = sim.machines[1]
    machine.stop()
    sim.run_until(lambda: machine.drive.find(f"/data/{MARKER}"))
    SimulatedDisk(machine.drive).sync_now("/data")
    machine.power_off(torn=False)
    assert int(sim.files(1)[MARKER]) == sim.identity(1)[1]
    assert [end_offset_on_disk(machine.drive, each.directory) for each in partitions] == [1] * 6


def test_b7_the_marker_is_durably_gone_before_any_log_is_opened(sim, orders):
    orders.commit(b"kept")
    sim.stop(3)
    machine = sim.machines[3]
    machine.start()
    sim.run_until(lambda: machine.node.broker and machine.node.broker.store.logs)
    machine.power_off(torn=False)
    assert MARKER not in sim.files(3)


def test_b7_a_broker_that_stops_before_registering_rewrites_the_epoch_that_it_read(sim):
    sim.stop(3)
    marker = sim.files(3)[MARKER]
    held = sim.hold(3, api=messages.BROKER_REGISTRATION)
    sim.machines[3].start()
    sim.run_until(lambda: sim.fabric.held(held))
    assert MARKER not in sim.files(3)
    sim.stop(3)
    assert sim.files(3)[MARKER] == marker


def test_b7_a_stop_during_recovery_leaves_no_marker(sim):
    sim.create_topic("orders", *[(2, 1)] * 20)
    sim.stop(1)
    machine = sim.machines[1]
    machine.start()
    sim.run_until(lambda: machine.node.broker and machine.node.broker.store.logs)
    assert not machine.node.broker.recovered
    sim.stop(1)
    assert MARKER not in sim.files(1)


@pytest.mark.parametrize(("ending", "elr", "last_known"), [("stop", (2,), ()), ("crash", (), (2,))])
def test_b8_only_an_unclean_start_costs_a_broker_its_eligibility(
    sim, pair, ending, elr, last_known
):
    getattr(sim, ending)(2)
    assert pair.state.elr == (2,)
    count = len(sim.metadata_batches(9))
    sim.hold_fetches(2)
    sim.restart(2)
    assert (pair.state.elr, pair.state.last_known_elr) == (elr, last_known)
    kinds = [type(record) for record in batches_since(sim, count)[0]]
    assert kinds == [BrokerRegistered] + [PartitionChanged] * len(last_known)


def test_b8_a_clean_stop_counts_for_nothing_if_the_log_has_since_lost_records(sim, pair):
    pair.commit(b"committed")
    pair.await_high_watermark(1, 2)
    sim.stop(2)
    sim.machines[2].power_off()
    SimulatedDisk(sim.machines[2].drive).open(f"{pair.directory}/{0:020}.log").truncate(0)
    sim.hold_fetches(2)
    sim.restart(2)
    assert (pair.state.elr, pair.state.last_known_elr) == ((), (2,))


def test_b9_a_refused_connection_fences_a_broker_at_once(sim, orders):
    sim.machines[1].kill()
    sim.run_until(lambda: orders.state.leader == 2, timeout=0.1)
    assert sim.said("fencing broker 1: its process is gone")


def test_b9_a_new_controller_already_knows_who_died_with_the_old_one(simulate):
    sim = simulate(voters=(1, 2, 3))
    sim.run_for(0.1)
    controller = sim.controller()
    sim.machines[controller].kill()
    sim.run_until(fenced(sim, controller), timeout=1)


def test_b9_another_incarnation_at_the_address_ends_the_old_one_at_once(sim):
    sim.run_for(0.1)
    old = sim.identity(1)
    sim.machines[1].power_off()
    sim.machines[1].start()
    sim.run_until(lambda: sim.machines[1].ready, timeout=1)
    assert sim.identity(1) > old


@pytest.mark.parametrize("host", ["nowhere", "node1"], ids=["refusing", "another broker"])
def test_b9_an_address_that_never_led_to_the_broker_proves_nothing(sim, registration, host):
    epoch = register_stranger(sim, registration, host)
    heartbeat(sim, epoch, epoch)
    assert not sim.reaches(fenced(sim, STRANGER), SESSION_TIMEOUT - 0.1)
    sim.run_until(fenced(sim, STRANGER), timeout=1)


def test_b9_a_firewall_that_starts_refusing_fences_a_live_broker_only_once(sim):
    sim.run_for(0.1)
    del sim.fabric.listeners[Address("node1", BROKER_PORT)]
    sim.lose(await_held_probe(sim))
    sim.run_until(fenced(sim, 1), timeout=0.1)
    sim.run_until(lambda: sim.image.brokers[1].active)
    assert not sim.reaches(fenced(sim, 1), 2 * SESSION_TIMEOUT)


def await_held_probe(sim):
    probes = sim.hold(9, 1, private.PROBE)
    sim.run_until(lambda: sim.fabric.held(probes))
    return probes


def test_b9_a_reset_connection_is_dialled_again_and_fences_no_one(sim):
    sim.run_for(0.1)
    sim.lose(await_held_probe(sim))
    probes = sim.watch(private.PROBE, 9, 1)
    assert not sim.reaches(fenced(sim, 1), 1)
    assert probes.answered


def test_b9_a_broker_answers_probes_before_it_has_recovered_its_logs(sim):
    sim.crash(1)
    sim.hold_metadata(1)
    sim.machines[1].start()
    sim.run_for(0.1)
    assert sim.ask(private.PROBE, private.ProbeRequest(), 1).broker_id == 1
    assert not sim.machines[1].node.broker.recovered


def test_b9_starts_and_stops_never_wait_out_a_heartbeat_interval(simulate):
    sim = simulate(broker_heartbeat_interval_ms=60_000, broker_session_timeout_ms=600_000)
    alone = sim.create_partition(replicas=(1,))
    sim.stop(1)
    assert alone.state.leader == NO_LEADER
    sim.restart(1)
    alone.commit(b"back")
    heartbeats = sim.watch(messages.BROKER_HEARTBEAT, 2)
    sim.run_for(0.1)
    heartbeats.clear()
    sim.stop(9)
    sim.restart(9)
    sim.run_until(lambda: heartbeats.answered)
    assert sim.now < 3


def test_b10_a_leader_that_hears_nobody_sends_clients_away_until_it_hears_again(sim, orders):
    orders.commit(b"x")
    cut = sim.isolate(1)
    parked, began = orders.send(b"y", to=1), sim.now
    assert not sim.finish(parked).acknowledged and 8 < sim.now - began < 11
    assert sim.finish(orders.fetch(0, broker=1))[0] is None
    assert sim.ask(messages.DESCRIBE_CLUSTER, messages.DESCRIBE_CLUSTER.request(), 1).brokers
    sim.release(cut)
    orders.prefer_leader()
    assert orders.write(b"z", to=1).acknowledged


def test_b10_a_lost_quorum_alone_stops_no_leader(sim, orders):
    sim.machines[9].kill()
    sim.run_for(60)
    assert orders.write(b"x", to=1).acknowledged
