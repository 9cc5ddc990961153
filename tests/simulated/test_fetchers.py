"""How a follower copies its leader, and reconciles its log with it."""

from itertools import pairwise

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import split_batches, stamp
from floodmark.protocol.errors import ErrorCode
from floodmark.sim.clients import BROKER_PORT
from tests.support.simulated_files import end_offset_on_disk, log_bytes


def positions(calls):
    return [(each.fetch_offset, each.last_fetched_epoch) for call in calls for each in call.asked]


def failing_with(error):
    def rewrite(call):
        for answer in call.told:
            answer.error_code, answer.records = error, b""

    return rewrite


def test_f1_each_partition_is_on_one_fetcher_which_has_one_request_in_flight(simulate):
    sim = simulate(num_replica_fetchers=3)

    def lanes():
        connections = {}
        for call in calls:
            connections.setdefault(call.connection, []).append(call)
        calls.clear()
        for each in connections.values():
            assert all(earlier.answered_at <= later.sent_at for earlier, later in pairwise(each))
        return sorted(
            sorted({wanted.partition for call in each for wanted in call.asked})
            for each in connections.values()
        )

    calls = sim.watch_fetches(2, 1)
    for partition in sim.create_topic("orders", *[(1, 2)] * 6):
        partition.commit(b"a")
    assert lanes() == [[0, 3], [1, 4], [2, 5]]
    sim.crash(2)
    calls.clear()
    sim.restart(2)
    sim.run_for(1)
    assert lanes() == [[0, 3], [1, 4], [2, 5]]


def test_f2_a_follower_says_who_it_is_and_where_its_log_stands(sim):
    calls = sim.watch_fetches(3, 2)
    orders = sim.create_partition()
    sim.crash(1)
    orders.commit(b"a", b"b")
    first, last = calls[0].asked[0], calls[-1].asked[0]
    assert positions([calls[0], calls[-1]]) == [(0, -1), (2, 1)]
    assert (first.current_leader_epoch, last.log_start_offset) == (1, 0)
    for call in calls:
        sender = call.request.replica_state
        assert (sender.replica_id, sender.replica_epoch) == sim.identity(3)
        assert call.version >= 15


def test_f6_logs_agree_after_two_quick_failovers(sim, pair):
    shared, newer = [b"shared"] * 11, [b"of 1"] * 10
    pair.commit(*shared)
    pair.strand(*newer)
    pair.write(*[b"of 2"] * 5, acks=1)
    pair.take_turns(2, 1)

    calls = sim.watch_fetches(2, 1)
    sim.restart(2)
    assert pair.await_agreement() == shared + newer
    diverging = calls[0].told[0].diverging_epoch
    assert (diverging.epoch, diverging.end_offset) == (0, 21)
    assert positions(calls)[:2] == [(16, 1), (11, 0)]


def test_f6_interleaved_histories_take_several_rounds(sim, pair):
    pair.commit(b"shared")
    pair.strand(b"first of 1")
    pair.write(b"first of 2", acks=1)
    pair.take_turns(2, 1)
    pair.write(b"second of 1", acks=1)
    pair.take_turns(1, 2)
    pair.write(b"second of 2", acks=1)

    calls = sim.watch_fetches(1, 2)
    sim.restart(1)
    assert pair.await_agreement() == [b"shared", b"first of 2", b"second of 2"]
    assert positions(calls)[:3] == [(3, 3), (2, 0), (1, 0)]
    assert len({log_bytes(sim.machines[each].drive, pair.directory) for each in (1, 2)}) == 1


def test_f6_t4_epochs_without_records_leave_no_trace(sim, pair):
    pair.commit(b"epoch 0")
    sim.stop(1)
    for leaving, returning in ((2, 1), (1, 2), (2, 1)):
        pair.take_turns(leaving, returning)
    pair.write(b"epoch 7", acks=1)

    calls = sim.watch_fetches(2, 1)
    sim.restart(2)
    assert pair.await_agreement() == [b"epoch 0", b"epoch 7"]
    assert positions(calls) == [(1, 0), (2, 7)]
    assert pair.replica(2).log.epochs.entries == [(0, 0), (7, 1)]


def test_f6_h4_a_diverging_reply_brings_a_synced_truncation_and_nothing_else(sim, orders):
    orders.commit(b"shared")
    orders.strand(b"stranded", followers=(2, 3))
    orders.commit(b"shipped", b"twice")

    calls = sim.watch_fetches(1, 2)
    machine = sim.machines[1]
    machine.start()
    sim.run_until(lambda: (1, 0) in positions(calls))
    assert calls[0].told[0].high_watermark == 3
    assert orders.replica(1).high_watermark == 1
    machine.power_off(torn=False)
    assert end_offset_on_disk(machine.drive, orders.directory) == 1


def test_f6_a_follower_never_truncates_merely_to_its_high_watermark(sim, orders):
    stalled = sim.stall(3)
    orders.write(b"above", acks=1)
    sim.run_until(lambda: orders.values_on(2))
    sim.crash(2)
    calls = sim.watch_fetches(2, 1)
    sim.restart(2)
    sim.run_until(lambda: calls)
    assert (orders.replica(2).high_watermark, positions(calls)) == (0, [(1, 0)])
    sim.release(*stalled)
    assert orders.await_agreement() == [b"above"]


def test_f8_followers_ask_within_their_limits_and_still_copy_a_larger_batch(simulate):
    sim = simulate(
        replica_fetch_max_bytes=100,
        replica_fetch_response_max_bytes=200,
        replica_fetch_min_bytes=2,
        replica_fetch_wait_max_ms=300,
    )
    calls = sim.watch_fetches(2)
    orders = sim.create_partition()
    orders.commit(b"x" * 600_000)
    request = calls[0].request
    assert (request.max_bytes, request.min_bytes, request.max_wait_ms) == (200, 2, 300)
    assert calls[0].asked[0].partition_max_bytes == 100
    assert orders.await_agreement() == [b"x" * 600_000]


def test_f9_a_reply_that_was_asked_for_in_an_earlier_leader_epoch_is_discarded(simulate):
    sim = simulate(replica_fetch_wait_max_ms=20_000)
    orders = sim.create_partition()
    orders.commit(b"shared")
    delayed = [sim.hold(1, follower, port=BROKER_PORT, requests=False) for follower in (2, 3)]
    orders.write(b"stale", acks=1)
    sim.run_until(lambda: all(sim.fabric.held(rule) for rule in delayed))
    sim.crash(1)
    sim.run_until(lambda: orders.leads(2) and orders.replica(3).partition.leader == 2)
    sim.release(*delayed)
    assert not sim.reaches(lambda: orders.replica(3).log.end_offset > 1, 1)


@pytest.mark.parametrize("fault", ["checksum", "later epoch"])
def test_f9_a_follower_stops_at_a_batch_that_it_must_not_store(sim, orders, fault):
    def spoil(call):
        for answer in call.told:
            answer.records = bytearray(answer.records)
            for header, batch in split_batches(answer.records):
                if header.base_offset == 1 and fault == "checksum":
                    batch[-2] ^= 1
                elif header.base_offset >= 1 and fault == "later epoch":
                    stamp(header, batch, header.base_offset, 1)

    [stalled] = sim.stall(3)
    for value in (b"sound", b"spoilt", b"after"):
        orders.write(value, acks=1)
    calls = sim.watch_fetches(3, rewrite=spoil)
    sim.lose(stalled)
    sim.run_for(1)
    assert orders.values_on(3) == [b"sound"]

    sim.fabric.observers.remove(calls.observe)
    assert orders.await_agreement() == [b"sound", b"spoilt", b"after"]
    assert len({log_bytes(sim.machines[each].drive, orders.directory) for each in (1, 3)}) == 1


def test_f10_a_fenced_epoch_pauses_the_partition_until_a_newer_one(sim):
    calls = sim.watch_fetches(3, 1, failing_with(ErrorCode.FENCED_LEADER_EPOCH))
    orders = sim.create_partition()
    sim.run_for(10)
    assert len(calls) == 1
    sim.crash(1)
    orders.commit(b"a")
    assert orders.values_on(3) == [b"a"]


def test_f10_other_errors_pause_it_for_twice_as_long_each_time(simulate):
    # Without sessions, every reply lists the partition.
    sim = simulate(max_incremental_fetch_session_cache_slots=0)
    calls = sim.watch_fetches(3, 1, failing_with(ErrorCode.UNKNOWN_LEADER_EPOCH))
    sim.create_partition()
    sim.run_until(lambda: len(calls) == 10)
    pauses = [later.sent_at - earlier.answered_at for earlier, later in pairwise(calls)]
    assert pauses == pytest.approx([0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1, 1], abs=0.002)


def test_f10_a_partition_that_joins_a_fetcher_cuts_its_parked_fetch_short(simulate):
    sim = simulate(replica_fetch_wait_max_ms=20_000)
    sim.create_partition(name="idle")
    sim.run_for(1)
    assert sim.create_partition().write(b"a", timeout=1).acknowledged


def test_f10_a_follower_out_of_range_restarts_empty_at_the_leaders_log_start(sim, orders):
    def refuse_once(call):
        if len(calls.answered) == 1:
            failing_with(ErrorCode.OFFSET_OUT_OF_RANGE)(call)

    orders.commit(b"a", b"b")
    sim.stop(3)
    calls = sim.watch_fetches(3, 1, refuse_once)
    # The leader has seen that position, and would rightly admit the follower on it.
    proposals = sim.hold(1, api=messages.ALTER_PARTITION)
    sim.restart(3)
    sim.run_until(lambda: len(positions(calls)) == 3)
    assert positions(calls) == [(2, 0), (0, -1), (2, 0)]
    sim.release(proposals)
    assert orders.await_agreement() == [b"a", b"b"]
