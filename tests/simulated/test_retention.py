"""F11, and what a log's start means to everything else."""

import pytest

from floodmark.protocol.errors import ErrorCode
from tests.support.operating import configure, delete_records

EARLIEST, LARGEST_TIMESTAMP = -2, -3
VALUE = bytes(400)
"""Two of these fill a segment."""


@pytest.fixture
def sim(simulate):
    return simulate(log_retention_check_interval_ms=1000, log_segment_bytes=1024)


def fill(orders, count):
    for _ in range(count):
        orders.commit(VALUE)
    orders.await_agreement()


def starts(orders):
    return [orders.replica(broker).log.start_offset for broker in orders.state.replicas]


def segment_files(sim, broker):
    names = sim.machines[broker].drive.find("/data/orders-0").entries
    return sorted(int(name[:20]) for name in names if name.endswith(".log"))


def test_f11_retention_by_size_keeps_at_least_that_many_bytes(sim, orders):
    fill(orders, 10)
    assert not configure(sim, "orders", retention_bytes=1500)
    sim.run_for(3)
    assert starts(orders) == [6, 6, 6]
    assert segment_files(sim, 2) == [6, 8]
    assert orders.list_offset(EARLIEST).offset == 6
    assert sim.finish(orders.fetch(5))[0].error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_f11_retention_by_time_empties_an_idle_log_and_offsets_go_on(sim, orders):
    fill(orders, 3)
    assert not configure(sim, log_retention_ms=10_000)
    sim.run_for(8)
    assert starts(orders) == [0, 0, 0]
    sim.run_for(4)
    assert (starts(orders), segment_files(sim, 1)) == ([3, 3, 3], [3])
    assert orders.commit(b"next") == 3


def test_f11_retention_never_passes_the_high_watermark(sim, orders):
    fill(orders, 2)
    sim.crash(2), sim.crash(3)
    for _ in range(4):
        orders.write(VALUE, acks=1)
    assert not configure(sim, "orders", retention_ms=1)
    sim.run_for(5)
    assert (orders.replica(1).log.start_offset, orders.replica(1).high_watermark) == (2, 2)
    assert delete_records(orders, 3) == (ErrorCode.OFFSET_OUT_OF_RANGE, -1)


def test_f11_deleted_records_stay_deleted_through_a_power_loss_everywhere(sim, orders):
    fill(orders, 5)
    assert delete_records(orders, 3) == (ErrorCode.NONE, 3)
    assert starts(orders) == [3, 3, 3]
    for broker in sim.brokers:
        sim.machines[broker].power_off(torn=False)
    sim.invariants.within_budget = False
    sim.restart(*sim.brokers)
    assert (orders.await_agreement(), starts(orders)) == ([VALUE] * 2, [3, 3, 3])


def test_f11_delete_records_refuses_what_it_cannot_do_and_never_moves_back(sim, orders):
    fill(orders, 3)
    assert delete_records(orders, 1, through=2)[0] == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert (
        delete_records(orders, -2)[0]
        == delete_records(orders, 4)[0]
        == ErrorCode.OFFSET_OUT_OF_RANGE
    )
    assert delete_records(orders, -1) == delete_records(orders, 1) == (ErrorCode.NONE, 3)


def test_f11_delete_records_waits_for_running_followers_only(sim, orders):
    fill(orders, 3)
    sim.crash(3)
    assert delete_records(orders, 1) == (ErrorCode.NONE, 1)
    sim.hold_fetch_replies(2)
    assert delete_records(orders, 2) == (ErrorCode.REQUEST_TIMED_OUT, 1)


def test_f10_f11_a_follower_left_behind_restarts_at_a_start_inside_a_batch(sim, orders):
    orders.commit(b"0")
    sim.crash(3)
    orders.commit(b"1", b"2", b"3")
    assert delete_records(orders, 2) == (ErrorCode.NONE, 2)
    sim.restart(3)
    orders.await_isr(1, 2, 3)
    sim.run_until(lambda: starts(orders) == [2, 2, 2])
    assert orders.await_agreement() == [b"2", b"3"]
    sim.crash(1), sim.crash(2)
    sim.run_until(lambda: orders.leads(3))
    assert orders.consume_all(2) == [b"2", b"3"]


def test_f11_lookups_by_time_never_name_a_deleted_record(sim, orders):
    orders.commit(b"0")
    orders.commit(b"1", b"2", b"3")
    delete_records(orders, 2)
    assert (orders.list_offset(0).offset, orders.list_offset(LARGEST_TIMESTAMP).offset) == (2, 2)
    delete_records(orders, 4)
    assert (orders.list_offset(0).offset, orders.list_offset(LARGEST_TIMESTAMP).offset) == (-1, -1)


def test_f11_p6_a_retry_is_known_after_its_segment_is_gone_and_every_broker_restarted(sim, orders):
    batch = sim.new_client().batch([b"once"], producer_id=7, sequence=0)
    assert orders.write(batch=batch).offset == 0
    fill(orders, 4)
    delete_records(orders, 5)
    for broker in sim.brokers:
        sim.crash(broker)
    sim.restart(*sim.brokers)
    orders.await_agreement()
    assert (orders.write(batch=batch).offset, orders.replica(1).log.end_offset) == (0, 5)
    gap = orders.write(b"gap", producer=7, sequence=2)
    assert gap.error == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_f3_a_tail_that_the_leader_can_no_longer_check_is_dropped(sim, orders):
    """Broker 1 ends where the leader's log starts, with a record that was never committed."""
    orders.commit(b"0")
    isolated = sim.isolate(1)
    orders.write(b"never committed", acks=1, to=1)
    sim.run_until(lambda: orders.leads(2))
    sim.machines[1].kill()
    sim.lose(isolated)
    orders.commit(b"1")
    delete_records(orders, 2)
    sim.machines[2].wipe()
    sim.restart(2)
    orders.await_isr(2, 3)
    sim.crash(3)

    sim.restart(1)
    orders.await_isr(1, 2)
    assert orders.values_on(1) == []
