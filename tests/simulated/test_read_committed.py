"""X6, also through restarts, truncation and retention."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.sim.contents import committed_records
from tests.support.operating import configure, delete_records
from tests.support.scenario import LATEST, READ_COMMITTED
from tests.support.traffic import partitions_in
from tests.support.transactions import FIRST, SECOND, Producer
from tests.support.wire_requests import fetching, values_in, wanting

LARGE = bytes(900)
"""One of these fills a segment."""


@pytest.fixture
def sim(simulate):
    return simulate(log_retention_check_interval_ms=1000).place_coordinators()


@pytest.fixture
def orders(sim):
    return sim.create_partition(segment_bytes=1024)


@pytest.fixture
def producer(sim):
    return Producer(sim).start()


def aborted(answer):
    return [(each.producer_id, each.first_offset) for each in answer.aborted_transactions]


def test_x6_fetches_and_offsets_stop_at_the_first_open_transaction(sim, orders, producer):
    later, before = Producer(sim, SECOND, "later").start(), [b"before"] * 5
    orders.commit(*before)
    sim.run_for(1)
    began = sim.wall_milliseconds()
    producer.write(orders, b"open"), later.write(orders, b"later"), orders.commit(b"x", b"y")
    later.finish(True)
    answer = orders.read_committed()
    assert (answer.last_stable_offset, answer.high_watermark, values_in(answer)) == (5, 10, before)
    assert [orders.list_offset(LATEST, isolation=each).offset for each in (0, 1)] == [10, 5]
    assert [orders.list_offset(began, isolation=each).offset for each in (0, 1)] == [5, -1]
    for offset in (5, 7, 10):
        answer = orders.read_committed(offset)
        assert (answer.error_code, bytes(answer.records)) == (0, b"")
    assert orders.read_committed(11).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert b"open" in values_in(orders.read())


def test_x6_a_parked_fetch_keeps_its_isolation_and_wakes_only_for_a_committed_marker(sim, producer):
    pair = sim.create_partition((1, 2))
    # The coordinator must be able to commit while the partition's follower stalls.
    sim.stop(3), sim.restart(3)
    request = fetching(wanting(pair), isolation_level=READ_COMMITTED, max_wait_ms=60_000)
    parked = pair.request(messages.FETCH, request)
    producer.write(pair, b"a"), pair.commit(b"b")
    assert sim.transactions.state.leader == 2
    stalled = sim.stall_everywhere(2)
    assert not producer.end(True)
    assert not sim.reaches(parked.done, 2)
    assert (pair.replica(1).log.end_offset, pair.read_committed().last_stable_offset) == (3, 0)
    sim.release(*stalled)
    [answer] = partitions_in(sim.finish(parked, 1))
    assert [each.value for each in committed_records(answer, 0)[0]] == [b"a", b"b"]


def test_x6_every_aborted_transaction_in_the_range_is_listed_oldest_first(sim, orders, producer):
    slow = Producer(sim, name="slow").start()
    slow.write(orders, b"slow")
    for value, commits in ((b"no", False), (b"yes", True), (b"never", False)):
        producer.write(orders, value)
        producer.finish(commits)
    orders.commit(LARGE)
    slow.finish(False)
    assert aborted(orders.read_committed()) == [(slow.id, 0), (producer.id, 1), (producer.id, 5)]
    assert aborted(orders.read_committed(3)) == [(slow.id, 0), (producer.id, 5)]
    assert aborted(orders.read_committed(0, max_bytes=1)) == [(slow.id, 0)]
    assert orders.committed_values() == orders.committed_values(max_bytes=1) == [b"yes", LARGE]


@pytest.mark.parametrize("event", ["failover", "stop", "kill", "wipe"])
@pytest.mark.parametrize("protocol", [FIRST, SECOND])
def test_x6_open_and_aborted_transactions_outlast_their_leader(sim, orders, protocol, event):
    producer = Producer(sim, protocol).start()
    producer.write(orders, LARGE)
    producer.finish(False)
    orders.commit(b"plain")
    assert not producer.add(orders)
    batch = producer.batch(orders, b"open")
    assert producer.deliver(orders, batch).base_offset == 3
    orders.commit(LARGE)
    if event == "failover":
        orders.fail_over()
    else:
        sim.stop(1) if event == "stop" else sim.crash(1)
        if event == "wipe":
            del sim.machines[1].drive.find("/data").entries["orders-0"]
        sim.restart(1)
        orders.await_agreement()
        orders.prefer_leader()
    assert (orders.read_committed().last_stable_offset, orders.committed_values()) == (
        3,
        [b"plain"],
    )
    assert producer.deliver(orders, batch).base_offset == 3
    producer.finish(True)
    assert orders.committed_values() == [b"plain", b"open", LARGE]


def test_x6_a_transaction_that_was_truncated_away_holds_nobody_back(sim, pair, producer):
    pair.commit(b"before")
    sim.stop(3), sim.restart(3)
    sim.transactions.await_isr(1, 2, 3)
    [stalled] = sim.stall_everywhere(2)
    producer.write(pair, b"lost", acks=1)
    sim.machines[1].kill()
    sim.lose(stalled)
    pair.fail_over()
    sim.restart(1)
    pair.await_agreement()
    pair.commit(b"after")
    pair.prefer_leader()
    assert pair.committed_values() == [b"before", b"after"]


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize("cause", ["retention", "request"])
def test_x6_a_transaction_stays_open_after_its_beginning_is_deleted(
    sim, orders, producer, cause, commits
):
    values = [LARGE + b"%d" % number for number in range(3)]
    for value in values:
        producer.write(orders, value)
    if cause == "retention":
        assert not configure(sim, "orders", retention_bytes=900)
    else:
        assert delete_records(orders, 2) == (0, 2)
    sim.run_until(lambda: all(orders.replica(each).log.start_offset == 2 for each in sim.brokers))
    assert not configure(sim, "orders", retention_bytes=-1)
    sim.restart(orders.fail_over())
    orders.await_agreement()
    orders.prefer_leader()
    assert orders.read_committed(2).last_stable_offset == 2
    producer.finish(commits)
    assert orders.read_committed(2).last_stable_offset == 4
    assert orders.committed_values(2) == values[2:] * commits
