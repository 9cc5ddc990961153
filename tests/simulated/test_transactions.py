"""X1-X5: a transaction's way from its first write to its markers."""

from copy import copy

import pytest
from msgspec.structs import replace

from floodmark.protocol import messages, private
from floodmark.protocol.batch import CONTROL
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import write_txn_markers
from floodmark.transactions import state
from tests.support.groups import committed
from tests.support.transactions import FIRST, SECOND, Producer, outcome

FENCED, OLD_EPOCH = ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH
LAST_EPOCH, EXPIRATION = 32_766, 20


@pytest.fixture
def sim(simulate):
    return simulate(
        transaction_max_timeout_ms=600_000,
        transaction_abort_timed_out_transaction_cleanup_interval_ms=1000,
        transaction_remove_expired_transaction_cleanup_interval_ms=1000,
        transactional_id_expiration_ms=3 * EXPIRATION * 1000,
        producer_id_expiration_ms=EXPIRATION * 1000,
        producer_id_expiration_check_interval_ms=1000,
    ).place_coordinators()


@pytest.fixture(params=[FIRST, SECOND])
def producer(sim, request):
    return Producer(sim, request.param).start()


@pytest.fixture
def start_at(sim, monkeypatch):
    """Stands in for a producer that has worked its way up to an epoch."""
    initialise = state.initialise

    def start(epoch, protocol, **options):
        with monkeypatch.context() as patch:
            patch.setattr(
                state, "initialise", lambda *given: replace(initialise(*given), epoch=epoch)
            )
            return Producer(sim, protocol, **options).start()

    return start


def markers(partition):
    headers = partition.headers_on(partition.state.leader)
    return [each.base_offset for each in headers if each.attributes & CONTROL]


def is_open(partition):
    answer = partition.read_committed()
    return answer.last_stable_offset < answer.high_watermark


def test_x1_a_new_producer_aborts_what_is_open_and_fences_the_old_one(sim, orders, producer):
    producer.write(orders, b"abandoned")
    successor = Producer(sim, producer.protocol).start()
    assert successor.id == producer.id and successor.epoch > producer.epoch
    assert not is_open(orders)
    sim.transactions.fail_over()
    assert producer.deliver(orders, producer.batch(orders, b"late")).error_code == OLD_EPOCH
    assert (producer.add(orders), producer.end(True), producer.initialise()) == (FENCED,) * 3
    assert producer.commit_offset(orders, 1) == OLD_EPOCH
    successor.write(orders, b"kept")
    successor.finish(True)
    assert orders.committed_values() == [b"kept"]


def test_x1_a_producer_that_missed_the_answer_gets_the_same_new_epoch_again(sim, producer):
    unaware = copy(producer)
    producer.start()
    sim.transactions.fail_over()
    assert unaware.start().identity == producer.identity
    assert producer.epoch == 1


@pytest.mark.parametrize("commits", [True, False])
def test_x1_only_the_second_protocol_raises_the_epoch_at_an_end_and_a_retry_does_not(
    sim, orders, producer, commits
):
    producer.write(orders, b"a")
    unaware = copy(producer)
    producer.finish(commits)
    assert producer.epoch == (producer.protocol == SECOND)
    sim.transactions.fail_over()
    assert unaware.end(not commits) == ErrorCode.INVALID_TXN_STATE
    assert unaware.end(commits) == 0
    assert (unaware.identity, markers(orders)) == (producer.identity, [1])


def test_x1_a_late_end_cannot_touch_the_next_transaction_under_the_second_protocol(sim, orders):
    producer = Producer(sim, SECOND).start()
    producer.write(orders, b"first")
    late = copy(producer)
    producer.finish(True)
    producer.write(orders, b"second")
    assert late.end(True) == FENCED
    producer.finish(False)
    assert orders.committed_values() == [b"first"]


@pytest.mark.parametrize("is_ongoing", [False, True])
def test_x1_a_new_producer_gets_a_new_id_once_the_epochs_are_used_up(
    sim, orders, start_at, is_ongoing
):
    last = start_at(LAST_EPOCH - 1, FIRST).start()
    assert last.epoch == LAST_EPOCH
    if is_ongoing:
        last.write(orders, b"abandoned")
    successor = Producer(sim).start()
    assert successor.id != last.id and successor.epoch <= 1
    assert last.add(orders) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    successor.write(orders, b"kept")
    successor.finish(True)
    assert orders.committed_values() == [b"kept"]


def test_x1_the_end_that_uses_up_the_epochs_hands_over_a_new_id(sim, orders, start_at):
    producer = start_at(LAST_EPOCH, SECOND)
    producer.write(orders, b"last")
    unaware = copy(producer)
    held = sim.hold(api=private.WRITE_MARKERS, requests=True)
    assert not producer.end(True)
    assert producer.id != unaware.id and producer.epoch == 0
    sim.transactions.fail_over()
    sim.lose(held)
    producer.await_state("CompleteCommit")
    assert not unaware.end(True)
    assert unaware.identity == producer.identity
    producer.write(orders, b"first")
    producer.finish(True)
    assert orders.committed_values() == [b"last", b"first"]


def test_x2_no_marker_is_sent_for_an_outcome_that_may_still_be_lost(sim, orders, producer):
    producer.write(orders, b"a")
    sent, stalled = sim.watch(private.WRITE_MARKERS), sim.stall_everywhere(1, 2)
    ending = producer.send_end(True)
    assert not sim.reaches(lambda: sent or ending.done(), 3)
    sim.machines[3].kill()
    sim.release(*stalled)
    sim.transactions.fail_over()
    assert producer.state == "Ongoing"
    producer.finish(False)
    assert orders.committed_values() == []


@pytest.mark.parametrize(("commits", "name"), [(True, "Commit"), (False, "Abort")])
def test_x2_a_new_coordinator_finishes_an_end_that_reached_only_some_partitions(
    sim, orders, producer, commits, name
):
    payments = sim.create_partition((2, 1, 3), name="payments")
    producer.write(orders, b"order"), producer.write(payments, b"payment")
    held = sim.hold(3, 1, private.WRITE_MARKERS, requests=True)
    assert not producer.end(commits)
    sim.run_for(1)
    assert (producer.state, is_open(orders), is_open(payments)) == (f"Prepare{name}", True, False)
    assert producer.add(orders) == ErrorCode.CONCURRENT_TRANSACTIONS
    sim.transactions.fail_over()
    producer.await_state(f"Complete{name}")
    sim.lose(held)
    assert not is_open(orders)
    assert (
        orders.committed_values() + payments.committed_values() == [b"order", b"payment"] * commits
    )


def test_x2_an_end_follows_a_partition_to_its_new_leader_and_skips_a_deleted_one(
    sim, orders, producer
):
    producer.write(orders, b"a"), producer.write(sim.create_partition(name="gone"), b"b")
    sim.delete_topic("gone")
    sim.machines[1].kill()
    producer.finish(True)
    orders.await_leader()
    assert orders.committed_values() == [b"a"]


@pytest.mark.parametrize("meanwhile", ["nothing", "new coordinator", "leader away and back"])
def test_x3_a_late_copy_of_a_marker_cannot_end_the_next_transaction(sim, orders, meanwhile):
    producer, sent = Producer(sim).start(), sim.watch(private.WRITE_MARKERS)
    producer.write(orders, b"first")
    producer.finish(True)
    late = sent[0].request
    if meanwhile == "new coordinator":
        sim.transactions.fail_over()
        producer.write(orders, b"between")
        producer.finish(False)
    elif meanwhile == "leader away and back":
        # A clean stop would keep the serial number, and the leader epoch would not be needed.
        sim.crash(1), sim.restart(1)
        orders.prefer_leader()
    producer.write(orders, b"second")
    before = markers(orders)
    assert sim.ask(private.WRITE_MARKERS, late, 1) is not None
    assert markers(orders) == before
    producer.finish(False)
    assert orders.committed_values() == [b"first"]


@pytest.mark.parametrize(
    ("protocol", "error"), [(FIRST, ErrorCode.INVALID_TXN_STATE), (SECOND, OLD_EPOCH)]
)
def test_x4_a_write_or_an_offset_that_comes_after_the_abort_opens_nothing(
    sim, orders, protocol, error
):
    producer = Producer(sim, protocol).start()
    producer.write(orders, b"a")
    late, batch = copy(producer), producer.batch(orders, b"late")
    producer.add_offsets().finish(False)
    assert late.deliver(orders, batch).error_code == error
    assert late.commit_offset(orders, 1) == error
    assert (is_open(orders), committed(orders, stable=True)) == (False, -1)
    assert producer.state == "CompleteAbort"


def test_x4_the_first_protocol_writes_only_to_partitions_that_were_added(sim, orders):
    producer = Producer(sim).start()
    producer.write(sim.create_partition(name="added"), b"a")
    answer = producer.deliver(orders, producer.batch(orders, b"b"))
    assert (answer.error_code, orders.values_on(1)) == (ErrorCode.INVALID_TXN_STATE, [])


def test_x4_a_confirmation_that_a_marker_overtook_counts_for_nothing(sim, orders, producer):
    assert not producer.add(orders)
    held = sim.hold(3, 1, private.ENLIST, requests=False)
    writing = producer.send(orders, producer.batch(orders, b"slow"))
    sim.run_until(lambda: sim.fabric.held(held))
    producer.finish(False)
    sim.release(held)
    assert outcome(sim.finish(writing)).error_code in (ErrorCode.INVALID_TXN_STATE, OLD_EPOCH)
    assert (markers(orders), orders.replica(1).log.end_offset) == ([0], 1)


def test_x4_only_a_first_write_needs_the_coordinator_and_it_can_be_retried(sim, orders, producer):
    payments = sim.create_partition(name="payments")
    producer.write(orders, b"a")
    assert not producer.add(payments)
    held, batch = sim.hold(api=private.ENLIST, requests=True), producer.batch(payments, b"c")
    producer.write(orders, b"b")
    assert producer.deliver(payments, batch).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    sim.release(held)
    assert producer.deliver(payments, batch).base_offset == 0


@pytest.mark.parametrize("protocol", [FIRST, SECOND])
def test_x5_a_transaction_is_aborted_at_its_timeout_whoever_coordinates(sim, orders, protocol):
    producer = Producer(sim, protocol, timeout=15).start()
    sim.run_for(16)
    producer.write(orders, b"slow")
    deadline = sim.now + 15
    sim.transactions.fail_over()
    producer.write(orders, b"slower")
    sim.run_for(deadline - 1 - sim.now)
    assert is_open(orders)
    sim.run_for(2.5)
    assert (producer.state, is_open(orders)) == ("CompleteAbort", False)
    assert producer.end(True) in (FENCED, ErrorCode.INVALID_TXN_STATE)
    producer.start().write(orders, b"again")
    producer.finish(True)
    assert orders.committed_values() == [b"again"]


def test_x5_a_timeout_at_the_last_epoch_is_handled_by_a_coordinator_without_ids(
    sim, orders, start_at
):
    producer = start_at(LAST_EPOCH, FIRST, timeout=15)
    producer.write(orders, b"slow")
    sim.transactions.fail_over()
    producer.await_state("CompleteAbort")
    assert (is_open(orders), orders.committed_values()) == (False, [])


@pytest.mark.parametrize("timeout", [0, 601])
def test_x5_a_timeout_must_be_within_the_largest_that_is_set(sim, timeout):
    assert Producer(sim, timeout=timeout).initialise() == ErrorCode.INVALID_TRANSACTION_TIMEOUT


def test_x5_producers_and_ids_expire_but_never_with_a_transaction_open(sim, orders):
    def known():
        return [set(orders.replica(each).log.producers.producers) for each in sim.brokers]

    idle, busy = Producer(sim, name="idle").start(), Producer(sim, name="busy").start()
    idle.write(orders, b"idle"), busy.write(orders, b"busy")
    idle.finish(True)
    sim.run_for(EXPIRATION - 1)
    assert known() == [{idle.id, busy.id}] * 3
    sim.run_for(3)
    assert (known(), idle.state) == ([{busy.id}] * 3, "CompleteCommit")
    sim.run_for(2 * EXPIRATION)
    sim.transactions.fail_over()
    assert idle.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND
    assert idle.add(orders) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    busy.finish(True)
    assert orders.committed_values() == [b"idle", b"busy"]


def test_an_operator_aborts_a_transaction_that_holds_consumers_back(orders, producer):
    producer.write(orders, b"hanging"), orders.commit(b"waiting")
    topic = write_txn_markers.WritableTxnMarkerTopic(name="orders", partition_indexes=[0])
    marker = write_txn_markers.WritableTxnMarker(
        producer_id=producer.id, producer_epoch=producer.epoch, topics=[topic]
    )
    request = write_txn_markers.WriteTxnMarkersRequest(markers=[marker])
    reply = orders.ask(messages.WRITE_TXN_MARKERS, request)
    assert not reply.markers[0].topics[0].partitions[0].error_code
    assert orders.committed_values() == [b"waiting"]
