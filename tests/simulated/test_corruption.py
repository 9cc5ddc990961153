"""Damage in the middle of a log, where no recovery looks, is found and mended."""

import pytest

from floodmark.protocol.errors import ErrorCode
from floodmark.runtime.marks import Mark
from tests.support.operating import delete_records, elect
from tests.support.transactions import Producer

DIRECTORY = "/data/orders-0"
SEGMENT = f"{DIRECTORY}/{0:020}.log"
BATCH_BYTES = 69
PLACES = {"offset": 7, "length": 9, "epoch": 15, "magic": 16, "count": 60, "value": 67}
VALUES = [b"0", b"1", b"2"]


def flip(sim, broker, position, path=SEGMENT):
    sim.machines[broker].drive.flip(path, position)


def filled(sim, replicas=(1, 2, 3), **settings):
    orders = sim.create_partition(replicas, **settings)
    for value in VALUES:
        orders.commit(value)
    orders.await_agreement()
    return orders


def await_mending(sim):
    sim.run_until(lambda: not any(each.flips_in_use() for each in sim.machines.values()))


def await_error(orders, offset, error):
    for _ in range(100):
        if orders.read(offset).error_code == error:
            return
        orders.sim.run_for(0.1)
    pytest.fail(f"no {error.name} at offset {offset}")


def restart_cleanly(sim, broker):
    """So that batches are found through the indexes on disk."""
    sim.stop(broker), sim.restart(broker)


@pytest.mark.parametrize("place", PLACES)
def test_d1_d3_d4_a_leader_gives_out_no_damage_hands_over_and_is_mended(sim, place):
    orders = filled(sim)
    [other] = sim.create_topic("other", (1, 2, 3))
    flip(sim, 1, BATCH_BYTES + PLACES[place])
    assert orders.consume_all() in ([b"0"], VALUES)
    await_mending(sim)
    assert orders.state.leader != 1 and other.summary[:2] == (1, {1, 2, 3})
    assert orders.await_agreement() == orders.consume_all() == VALUES
    assert sim.said(f"node 1: {SEGMENT} is corrupt at offset 1, byte {BATCH_BYTES}")


def test_d1_a_flipped_offset_in_an_indexed_batch_shifts_no_record(sim):
    orders = sim.create_partition((1,), index_interval_bytes=0)
    for _ in range(3):
        orders.commit(b"a", b"b", b"c")
    size = orders.headers_on(1)[0].size
    restart_cleanly(sim, 1)
    flip(sim, 1, size + PLACES["offset"])
    assert all(orders.read(offset).error_code for offset in (3, 4, 5))


def test_d1_the_scrub_finds_what_nobody_reads(simulate):
    sim = simulate(log_scrub_interval_ms=5000)
    orders = filled(sim)
    flip(sim, 3, BATCH_BYTES + PLACES["value"])
    await_mending(sim)
    assert orders.await_agreement() == VALUES and orders.state.leader == 1


def test_a_replica_that_is_copied_from_a_damaged_leader_gets_all_from_the_next(sim):
    orders = filled(sim)
    sim.machines[3].wipe()
    flip(sim, 1, BATCH_BYTES + PLACES["value"])
    sim.restart(3)
    await_mending(sim)
    assert orders.await_agreement() == VALUES


def test_damage_in_the_only_copy_of_an_uncommitted_batch_is_truncated_away(sim, orders):
    orders.commit(b"0")
    stalled = sim.stall(2, 3)
    orders.write(b"1", acks=1)
    flip(sim, 1, BATCH_BYTES + PLACES["value"])
    sim.release(*stalled)
    await_mending(sim)
    orders.await_leader()
    orders.commit(b"2")
    assert orders.await_agreement() == [b"0", b"2"]


def test_damage_that_a_truncation_meets_is_mended_and_stops_no_node(sim):
    orders = filled(sim)
    orders.strand(b"lost", followers=(2, 3))
    flip(sim, 1, BATCH_BYTES + PLACES["magic"])
    orders.await_leader()
    orders.commit(b"3")
    sim.restart(1)
    await_mending(sim)
    assert orders.await_agreement() == [*VALUES, b"3"]


@pytest.mark.parametrize("replicas", [(1,), (1, 2, 3)])
def test_d4_with_no_good_copy_nothing_is_cut_and_all_else_works(simulate, replicas):
    sim = simulate(log_scrub_interval_ms=1000)
    orders = filled(sim, replicas)
    for broker in replicas:
        flip(sim, broker, BATCH_BYTES + PLACES["value"])
    await_error(orders, 1, ErrorCode.CORRUPT_MESSAGE)
    sim.run_for(20)
    orders.commit(b"3")
    assert orders.consume_all(2) == [b"2", b"3"] and orders.consume_all(0) == [b"0"]
    assert set(orders.state.isr) == set(replicas) and not sim.marks[Mark.D4_DAMAGE_CUT]
    [damage] = orders.replica(1).health.damage
    assert (damage.offset, damage.end_offset) == (1, 2)

    assert delete_records(orders, 2) == (0, 2)
    sim.run_until(lambda: all(orders.replica(each).health.is_good for each in replicas))


def test_a_follower_waits_to_cut_until_the_leader_can_replace_all_that_it_would_lose(simulate):
    sim = simulate(log_scrub_interval_ms=1000)
    orders = filled(sim)
    sim.stop(3)
    flip(sim, 1, 2 * BATCH_BYTES + PLACES["value"]), flip(sim, 2, PLACES["value"])
    sim.run_for(20)
    assert not sim.marks[Mark.D4_DAMAGE_CUT]
    sim.restart(3)
    await_mending(sim)
    assert orders.await_agreement() == VALUES


@pytest.mark.parametrize("suffix", ["index", "timeindex", "txnindex"])
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_d2_a_damaged_index_misleads_no_reader_and_is_rebuilt(simulate, suffix, running):
    sim = simulate(log_scrub_interval_ms=1000).place_coordinators()
    orders = sim.create_partition((1,), index_interval_bytes=0)
    producer = Producer(sim).start()
    for number in range(140):
        producer.write(orders, b"%d" % number)
        producer.finish(number == 70)
    restart_cleanly(sim, 1)
    path = f"{DIRECTORY}/{0:020}.{suffix}"
    written = sim.files(1)[path.removeprefix("/data/")]
    if not running:
        sim.stop(1)
    flip(sim, 1, 7, path)
    if not running:
        sim.restart(1)
    if running and suffix == "txnindex":
        assert orders.read_committed().error_code == ErrorCode.KAFKA_STORAGE_ERROR
    await_mending(sim)
    assert orders.committed_values() == [b"70"]
    restart_cleanly(sim, 1)
    assert sim.files(1)[path.removeprefix("/data/")] == written


def test_a_coordinator_whose_log_is_damaged_gives_way_to_one_that_can_load(sim):
    assert Producer(sim.place_coordinators()).start().epoch == 0
    states = sim.transactions
    restart_cleanly(sim, 3)
    flip(sim, 3, 70, states.replica(3).log.segments[0].path)
    states.await_isr(1, 2, 3)
    assert not elect(states)
    await_mending(sim)
    states.await_leader()
    assert states.state.leader != 3 and Producer(sim).start().epoch == 1


@pytest.mark.parametrize("position", [*range(27), 35, 50, 60, 67])
def test_b3_a_rotten_batch_that_no_checkpoint_covers_costs_no_later_record(sim, position):
    orders = filled(sim, (1,))
    orders.commit(b"3")
    sim.crash(1)
    flip(sim, 1, BATCH_BYTES + position)
    sim.restart(1)
    orders.await_leader()
    assert orders.committed_values(2) == [b"2", b"3"] and orders.consume_all() == [b"0"]
    assert orders.replica(1).log.producers.producers == {}
    await_error(orders, 1, ErrorCode.CORRUPT_MESSAGE)


def test_b3_the_stored_high_watermark_shows_that_a_last_batch_of_zeros_was_not_torn(sim):
    orders = sim.create_partition((1,))
    orders.commit(bytes(2000))
    sim.run_for(6)
    sim.crash(1)
    flip(sim, 1, 100)
    sim.restart(1)
    orders.await_leader()
    assert orders.commit(b"next") == 1


def test_each_damaged_range_of_a_segment_is_named(simulate):
    sim = simulate(log_scrub_interval_ms=1000)
    orders = filled(sim, (1,))
    flip(sim, 1, PLACES["value"]), flip(sim, 1, 2 * BATCH_BYTES + PLACES["value"])
    sim.run_until(lambda: orders.replica(1).health.damage)
    assert [each[2:4] for each in orders.replica(1).health.damage] == [(0, 1), (2, 3)]


def test_damage_among_producers_that_are_replayed_stops_no_write(sim):
    orders = sim.create_partition((1,), segment_bytes=2000)
    for producer in range(200):
        assert orders.write(b"x", producer=producer, sequence=0).acknowledged
    damaged = orders.replica(1).log.segments[-3].path
    sim.run_for(1)
    sim.crash(1)
    flip(sim, 1, PLACES["value"], damaged)
    sim.restart(1)
    orders.await_leader()
    assert orders.commit(b"next") == 200


@pytest.mark.parametrize("replicas", [(1,), (1, 2, 3)])
@pytest.mark.parametrize(
    ("name", "position"),
    [("log-start.json", 16), ("log-start.json", 0), ("partition.metadata", 25)],
)
def test_a_flip_in_a_logs_start_or_id_deletes_no_record(sim, replicas, name, position):
    orders = filled(sim, replicas)
    assert delete_records(orders, 1) == (0, 1)
    sim.stop(1)
    sim.machines[1].drive.flip(f"{DIRECTORY}/{name}", position, bit=1)
    sim.restart(1)
    orders.await_isr(*replicas)
    elect(orders)
    orders.await_leader()
    assert orders.state.leader == 1 and orders.consume_all(1) == VALUES[1:]


def test_damaged_metadata_stops_the_node_that_holds_it(sim, orders):
    path = "/data/__cluster_metadata-0/00000000000000000000.log"
    sim.stop(1)
    flip(sim, 1, 70, path)
    sim.machines[1].start()
    sim.run_until(lambda: sim.machines[1].failure)
    assert f"{path} is corrupt at offset 0" in str(sim.machines[1].failure)
