"""K1-K5 among replicas and consumers, and the settings that steer compaction."""

import pytest

from floodmark.protocol.batch import CONTROL, read_records
from floodmark.protocol.errors import ErrorCode
from floodmark.replication import fetcher, log_cleaner
from floodmark.runtime.marks import Mark
from floodmark.storage.compaction import cleaner
from floodmark.storage.compaction.cleaner import BYTES_PER_KEY
from tests.support.operating import configure, delete_records
from tests.support.scenario import EARLIEST, stored_batches
from tests.support.transactions import Producer
from tests.support.wire_requests import values_in

FULL = bytes(940)
"""With its key and its header, this leaves no room in a segment."""


@pytest.fixture
def sim(simulate):
    return simulate(
        log_cleanup_policy="compact",
        log_segment_bytes=1024,
        log_cleaner_backoff_ms=1000,
        log_cleaner_min_cleanable_ratio=0,
        log_retention_check_interval_ms=1000,
        producer_id_expiration_ms=60_000,
        producer_id_expiration_check_interval_ms=1000,
    )


def close_segment(partition):
    partition.put(b"padding", FULL)
    partition.sim.run_for(2.5)


def kept(partition, broker=1):
    return [
        record.value
        for header, batch in stored_batches(partition.replica(broker).log)
        for record in read_records(header, batch)
        if record.value != FULL and not header.attributes & CONTROL
    ]


def overwrite(partition):
    partition.put(b"k", b"old"), partition.put(b"k", b"new")


def test_k1_an_uncommitted_record_in_a_closed_segment_destroys_no_committed_one(sim, pair):
    pair.put(b"k", b"committed")
    [stalled] = sim.stall(2)
    for value in (FULL, FULL):
        assert pair.write(batch=pair.keyed(b"k", value), acks=1).acknowledged
    sim.run_for(3)
    assert pair.replica(1).log.cleaned_offset == 1
    sim.machines[1].kill()
    sim.lose(stalled)
    pair.fail_over()
    sim.restart(1)
    assert pair.await_agreement() == [b"committed"]


def test_k3_a_fetch_inside_a_gap_returns_the_next_survivor_across_segments(sim, orders):
    for number in range(4):
        orders.put(b"k", FULL)
        if number == 1:
            sim.restart(orders.fail_over())
    orders.put(b"k", b"last")
    close_segment(orders)
    for offset in range(5):
        answer = orders.read(offset, max_bytes=1)
        assert (answer.error_code, values_in(answer)) == (0, [b"last"])
    assert orders.list_offset(EARLIEST).offset == 0


def test_k3_k4_a_consumer_reaches_the_end_of_a_log_whose_last_marker_is_gone(sim, orders):
    producer = Producer(sim.place_coordinators()).start()
    producer.write(orders, b"aborted")
    producer.finish(False)
    assert not configure(sim, "orders", max_compaction_lag_ms=1, delete_retention_ms=0)
    sim.run_for(5)
    assert [(each.count, each.attributes & CONTROL) for each in orders.headers_on(1)] == [
        (0, 0),
        (1, CONTROL),
    ]
    sim.run_for(60)
    orders.put(b"k", None)
    sim.run_for(5)
    assert [(each.is_filler, each.end_offset) for each in orders.headers_on(1)] == [(True, 3)]
    assert (orders.read_committed().last_stable_offset, orders.committed_values()) == (3, [])


def test_k3_a_follower_whose_log_ends_inside_a_filler_goes_on_from_there(sim, orders):
    orders.put(b"k", b"1"), orders.put(b"k", b"2")
    sim.crash(3)
    orders.put(b"k", b"3"), orders.put(b"k", b"4")
    close_segment(orders)
    sim.restart(3)
    orders.await_isr(1, 2, 3)
    assert sim.marks[Mark.F11_END_INSIDE_A_FILLER]
    sim.run_for(2)
    assert kept(orders, 3) == [b"4"]
    assert orders.replica(3).log.epochs.entries == orders.replica(1).log.epochs.entries


def test_k4_a_replica_that_copied_a_compacted_log_knows_its_producers_and_aborts(sim, orders):
    sim.place_coordinators()
    done, busy = Producer(sim, name="done").start(), Producer(sim, name="busy").start()
    for value, commits in ((b"committed", True), (b"aborted", False)):
        done.write(orders, value)
        done.finish(commits)
    retried = orders.keyed(b"k", b"superseded", producer_id=99, producer_epoch=0, base_sequence=0)
    assert orders.write(batch=retried).offset == 4
    orders.put(b"k", b"last")
    close_segment(orders)
    busy.write(orders, b"open")
    sim.crash(1)
    del sim.machines[1].drive.find("/data").entries["orders-0"]
    sim.restart(1)
    orders.prefer_leader()
    assert kept(orders) == [b"committed", b"last", b"open"]
    assert orders.write(batch=retried).offset == 4
    assert done.write(orders, b"next") == 8
    assert orders.committed_values() == [b"committed", b"last", FULL]


def test_k5_a_tombstone_and_a_marker_wait_for_a_replica_that_has_not_seen_them(sim, orders):
    producer = Producer(sim.place_coordinators()).start()
    assert not configure(sim, "orders", delete_retention_ms=1000)
    orders.put(b"k", b"deleted"), producer.write(orders, b"aborted")
    sim.crash(3)
    sim.transactions.await_leader()
    producer.finish(False), orders.put(b"k", None)
    sim.run_for(62)
    close_segment(orders), close_segment(orders)
    assert kept(orders)[-1] is None
    sim.restart(3)
    sim.run_for(8)
    assert [kept(orders, each) for each in sim.brokers] == [[]] * 3
    assert orders.replica(3).stable_offset == orders.replica(1).log.end_offset


@pytest.mark.parametrize("guarded", [True, False], ids=["with the rule", "without"])
def test_k5_a_replica_copied_from_two_leaders_in_turn_keeps_no_deleted_value(
    sim, monkeypatch, guarded
):
    orders = sim.create_partition(delete_retention_ms=1000)
    # Broker 1 never gets round to compacting, and the others drop the value and its tombstone.
    monkeypatch.setattr(log_cleaner, "compact", unless_it_is(orders.replica(1).log))
    if not guarded:
        monkeypatch.setattr(fetcher, "misses_a_deletion", lambda *_: False)
    orders.put(b"k", b"deleted"), orders.put(b"padding", FULL), orders.put(b"k", None)
    close_segment(orders), close_segment(orders)
    assert (kept(orders, 1), kept(orders, 2)) == ([b"deleted", None], [])

    sim.machines[3].wipe()
    sim.machines[3].start()
    sim.run_until(lambda: orders.replica(3) and orders.replica(3).log.end_offset)
    stalled = sim.hold(3, 1)
    assert kept(orders, 3) == [b"deleted"]
    sim.crash(1)
    sim.lose(stalled)
    orders.await_isr(2, 3)
    assert kept(orders, 3) == ([] if guarded else [b"deleted"])


def unless_it_is(spared):
    async def compact(log, *arguments, **options):
        return log is not spared and await cleaner.compact(log, *arguments, **options)

    return compact


@pytest.mark.parametrize("policy", ["compact", "delete", "compact,delete", ""])
def test_the_cleanup_policy_decides_what_is_compacted_deleted_and_refused(
    sim, orders, change, policy
):
    change("cleanup.policy", "log.cleanup.policy", policy)
    overwrite(orders), close_segment(orders)
    assert kept(orders) == ([b"new"] if "compact" in policy else [b"old", b"new"])
    assert orders.write(b"no key").error == (ErrorCode.INVALID_RECORD if "compact" in policy else 0)
    assert not configure(sim, "orders", retention_ms=1)
    sim.run_for(3)
    assert (b"new" in kept(orders)) == ("delete" not in policy)


def test_a_topic_that_becomes_compacted_loses_its_records_without_keys(sim):
    orders = sim.create_partition(cleanup_policy="delete")
    orders.commit(b"no key"), overwrite(orders), close_segment(orders)
    assert not configure(sim, "orders", cleanup_policy="compact")
    sim.run_for(2)
    assert kept(orders) == [b"new"]
    assert delete_records(orders, 1)[0] == ErrorCode.POLICY_VIOLATION


def test_the_least_lag_spares_young_records(sim, orders, change):
    change("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", 10_000)
    overwrite(orders), close_segment(orders)
    sim.run_for(7)
    assert kept(orders) == [b"old", b"new"]
    sim.run_for(2)
    assert kept(orders) == [b"new"]


def test_the_greatest_lag_closes_and_compacts_an_idle_segment(sim, orders, change):
    assert not configure(sim, "orders", min_cleanable_dirty_ratio=1)
    orders.put(b"clean", FULL), close_segment(orders)
    change("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", 10_000)
    sim.run_for(11)
    overwrite(orders)
    sim.run_for(9)
    assert kept(orders) == [b"old", b"new"]
    sim.run_for(3)
    assert [kept(orders, each) for each in sim.brokers] == [[b"new"]] * 3


def test_a_log_is_compacted_only_when_enough_of_it_is_dirty(sim, orders, change):
    orders.put(b"clean", FULL), overwrite(orders)
    sim.run_for(2)
    change("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", 0.2)
    close_segment(orders)
    assert kept(orders) == [b"old", b"new"]
    change("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", 0.1)
    sim.run_for(2)
    assert kept(orders) == [b"new"]


def test_k5_a_tombstone_stays_as_long_as_the_setting_says(sim, orders, change):
    change("delete.retention.ms", "log.cleaner.delete.retention.ms", 10_000)
    orders.put(b"k", b"old"), orders.put(b"k", None), close_segment(orders)
    sim.run_for(7)
    assert kept(orders) == [None]
    sim.run_for(4)
    assert kept(orders) == []


def test_a_small_key_map_takes_more_rounds_and_each_comes_after_the_backoff(simulate):
    sim = simulate(log_cleaner_backoff_ms=5000, log_cleaner_dedupe_buffer_size=2 * BYTES_PER_KEY)
    orders = sim.create_partition(
        cleanup_policy="compact", segment_bytes=1024, min_cleanable_dirty_ratio=0
    )
    for number in range(6):
        orders.put(b"%d" % number, b"v")
    orders.put(b"padding", FULL)
    log, reached = orders.replica(1).log, []
    sim.run_until(lambda: log.cleaned_offset)
    sim.run_for(2.5)
    for _ in range(3):
        reached.append(log.cleaned_offset)
        sim.run_for(5)
    assert reached == [2, 4, 6]
