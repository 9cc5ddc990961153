"""Writes: who may append, when the answer comes, and how retries are recognised."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import build_batch, split_batches
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.init_producer_id import InitProducerIdRequest
from floodmark.protocol.messages.metadata import MetadataRequest
from tests.support.scenario import ALL, Handle
from tests.support.simulated_files import end_offset_on_disk, log_bytes
from tests.support.wire_requests import producing

PRODUCER = 7


def batch_of(sim, *values, sequence=-1, epoch=0):
    identity = {"producer_id": PRODUCER, "producer_epoch": epoch} if sequence >= 0 else {}
    now = sim.machines[9].loop.wall_milliseconds()
    return bytes(build_batch(values, now, base_sequence=sequence, **identity))


def answers(reply):
    return [each for topic in reply.responses for each in topic.partition_responses]


def produce(partition, batch, broker=1, version=None, **options):
    request = producing({partition: batch}, **options)
    return answers(partition.sim.ask(messages.PRODUCE, request, broker, version))[0]


def test_p1_the_leader_assigns_offsets_and_stamps_its_epoch(sim, orders):
    assert [orders.commit(b"a", b"b"), orders.commit(b"c")] == [0, 2]
    sim.crash(1)
    assert orders.commit(b"d") == 3
    stored = split_batches(log_bytes(sim.machines[3].drive, orders.directory))
    assert [(each.base_offset, each.leader_epoch) for each, _ in stored] == [(0, 0), (2, 0), (3, 1)]


@pytest.mark.parametrize("version", range(messages.PRODUCE.oldest, messages.PRODUCE.newest + 1))
def test_p1_every_version_appends(sim, orders, version):
    answer = produce(orders, batch_of(sim, b"a"), version=version)
    assert (answer.error_code, answer.base_offset, orders.values_on(3)) == (0, 0, [b"a"])


@pytest.mark.parametrize("broker", [2, 3], ids=["follower", "no replica"])
def test_p1_other_brokers_refuse_and_name_the_leader(sim, pair, broker):
    sim.run_for(0.1)
    reply = sim.ask(messages.PRODUCE, producing({pair: batch_of(sim, b"a")}), broker)
    [answer] = answers(reply)
    assert (answer.error_code, answer.base_offset) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1)
    assert (answer.current_leader.leader_id, answer.current_leader.leader_epoch) == (1, 0)
    assert [(each.node_id, each.host) for each in reply.node_endpoints] == [(1, "node1")]
    assert pair.values_on(2) == []


def test_p1_unknown_partitions_and_impossible_acks_are_refused(sim, orders):
    batch = batch_of(sim, b"a")
    beyond, missing = Handle(sim, "orders", (orders.key[0], 1)), Handle(sim, "no", (b"n" * 16, 0))
    assert produce(beyond, batch).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert produce(missing, batch, version=12).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert produce(missing, batch).error_code == ErrorCode.UNKNOWN_TOPIC_ID
    for acks in (2, -2):
        assert produce(orders, batch, acks=acks).error_code == ErrorCode.INVALID_REQUIRED_ACKS
    assert orders.values_on(1) == []


def test_p1_a_bad_batch_stores_nothing_and_spares_the_rest_of_its_request(sim):
    corrupt, large, null, good = sim.create_topic("orders", *[(1,)] * 4, max_message_bytes=200)
    batches = {
        corrupt: batch_of(sim, b"a")[:-1] + b"?",
        large: batch_of(sim, b"a" * 200),
        null: None,
        good: batch_of(sim, b"a"),
    }
    assert [each.error_code for each in answers(sim.ask(messages.PRODUCE, producing(batches)))] == [
        ErrorCode.CORRUPT_MESSAGE,
        ErrorCode.MESSAGE_TOO_LARGE,
        ErrorCode.INVALID_RECORD,
        ErrorCode.NONE,
    ]
    assert [each.values_on(1) for each in batches] == [[], [], [], [b"a"]]


@pytest.mark.parametrize(("settings", "synced"), [({}, 0), ({"flush_messages": 2}, 2)])
def test_p1_logs_are_synced_only_as_often_as_the_setting_asks(sim, settings, synced):
    orders = sim.create_partition(**settings)
    for value in (b"a", b"b", b"c"):
        orders.commit(value)
    sim.invariants.within_budget = False
    for broker in (1, 2):
        sim.machines[broker].power_off(torn=False)
        assert end_offset_on_disk(sim.machines[broker].drive, orders.directory) == synced


def test_p2_acks_0_gets_no_bytes_and_is_replicated_like_any_write(sim, orders):
    calls = sim.watch(messages.PRODUCE)
    request = producing({orders: batch_of(sim, b"a")}, acks=0)
    waiting = sim.call(sim.connect(1), messages.PRODUCE, request)
    sim.run_for(5)
    assert not calls.answered and not waiting.done()
    assert orders.await_agreement() == orders.consume_all() == [b"a"]


def test_p2_a_refused_write_with_acks_0_closes_the_connection(sim, orders):
    request = producing({orders: batch_of(sim, b"a")}, acks=0)
    assert sim.finish(sim.call(sim.connect(2), messages.PRODUCE, request), timeout=1) is None


def test_p2_acks_1_is_answered_before_the_record_is_copied_or_visible(sim, orders):
    stalled = sim.stall(2, 3)
    assert orders.write(b"a", acks=1).acknowledged
    assert (orders.values_on(2), orders.consume_all()) == ([], [])
    sim.release(*stalled)
    assert orders.await_agreement() == orders.consume_all() == [b"a"]


def test_p2_p3_only_acks_all_needs_the_minimum_isr(sim, pair):
    sim.crash(2)
    assert pair.write(b"all").error == ErrorCode.NOT_ENOUGH_REPLICAS
    assert pair.write(b"one", acks=1).acknowledged
    assert not pair.write(b"zero", acks=0, timeout=0.1).acknowledged
    assert pair.values_on(1) == [b"one", b"zero"]


def test_p3_the_minimum_never_exceeds_the_number_of_replicas(sim):
    assert sim.create_partition(replicas=(1, 2), min_isr=3).write(b"a").acknowledged


def test_p4_a_parked_write_awaits_the_whole_isr_and_blocks_nothing(sim, orders):
    other = sim.create_partition(replicas=(1, 2), name="other")
    stalled = sim.stall(3)
    client = sim.connect(1)
    writes = [
        sim.call(client, messages.PRODUCE, producing({orders: batch_of(sim, value)}))
        for value in (b"a", b"b")
    ]
    after = sim.call(client, messages.METADATA, MetadataRequest())
    other.commit(b"meanwhile")
    sim.run_for(1)
    assert orders.values_on(2) == [b"a", b"b"]
    assert not any(each.done() for each in (*writes, after))

    sim.release(*stalled)
    assert sim.finish(after).brokers
    assert [answers(each.result())[0].base_offset for each in writes] == [0, 1]


def test_p4_the_reply_waits_for_every_partition_and_times_out_only_the_late_one(sim):
    slow, quick = sim.create_topic("orders", (1, 3), (1, 2))
    stalled = sim.stall(3)
    request = producing({slow: batch_of(sim, b"a"), quick: batch_of(sim, b"b")}, timeout=5)
    pending = sim.send(1, messages.PRODUCE, request)
    assert not sim.reaches(pending.done, 4.9)
    outcomes = [(each.error_code, each.base_offset) for each in answers(sim.finish(pending, 0.2))]
    assert outcomes == [(ErrorCode.REQUEST_TIMED_OUT, -1), (ErrorCode.NONE, 0)]

    sim.release(*stalled)
    assert slow.await_agreement() == [b"a"]


def test_p4_a_parked_write_outlasts_an_isr_below_the_minimum(sim, pair):
    stalled = sim.stall(2)
    pending = pair.send(b"a")
    sim.run_until(lambda: pair.values_on(1))
    sim.crash(2)
    assert not sim.reaches(pending.done, 5)
    sim.release(*stalled)
    sim.restart(2)
    assert sim.finish(pending).acknowledged


def test_p5_a_deposed_leader_fails_its_parked_write_before_it_truncates(sim, orders):
    stalled, isolated = sim.stall(2, 3), sim.isolate(1)
    stranded = orders.send(b"stranded")
    sim.run_until(lambda: orders.leads(2))
    sim.release(*stalled)
    assert orders.commit(b"shipped") == 0

    sim.release(isolated)
    assert sim.finish(stranded).error == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert orders.await_agreement() == [b"shipped"]


def test_p5_a_write_that_failed_after_its_append_may_still_commit(sim, orders):
    stalled = sim.stall(3)
    pending = orders.send(b"a")
    sim.run_until(lambda: orders.values_on(2))
    sim.stop(1)
    assert sim.finish(pending).error == ErrorCode.NOT_LEADER_OR_FOLLOWER
    sim.release(*stalled)
    orders.await_high_watermark(1, 2)
    assert orders.consume_all() == [b"a"]


@pytest.mark.parametrize("meanwhile", ["nothing", "failover", "stop", "crash"])
def test_p6_a_retry_of_one_of_the_last_five_batches_gets_its_original_offset(sim, meanwhile):
    orders = sim.create_partition(replicas=(1, 2, 3) if meanwhile == "failover" else (1,))
    batches = [batch_of(sim, b"a", b"b", sequence=2 * number) for number in range(6)]
    for batch in batches:
        assert orders.write(batch=batch).acknowledged
    if meanwhile != "nothing":
        (sim.stop if meanwhile == "stop" else sim.crash)(1)
        sim.restart(1)

    assert [orders.write(batch=batch).offset for batch in batches[1:]] == [2, 4, 6, 8, 10]
    assert orders.write(batch=batches[0]).error == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert len(orders.await_agreement()) == 12


def test_p6_a_retry_waits_for_the_original_to_commit_and_for_nothing_later(sim, orders):
    first, second = batch_of(sim, b"a", sequence=0), batch_of(sim, b"b", sequence=1)
    assert orders.write(batch=first).acknowledged
    stalled = sim.stall(3)
    assert orders.write(batch=second, acks=1).offset == 1
    retry = orders.send(batch=second)
    assert orders.write(batch=first).offset == 0
    assert not sim.reaches(retry.done, 1)
    sim.release(*stalled)
    assert sim.finish(retry).offset == 1


def test_p6_a_retry_with_acks_all_needs_the_minimum_isr_too(sim, pair):
    batch = batch_of(sim, b"a", sequence=0)
    assert pair.write(batch=batch).acknowledged
    sim.crash(2)
    assert pair.write(batch=batch, acks=ALL).error == ErrorCode.NOT_ENOUGH_REPLICAS
    assert pair.write(batch=batch, acks=1).offset == 0


def test_p6_a_batch_that_was_truncated_away_is_appended_again(sim, pair):
    assert pair.write(batch=batch_of(sim, b"kept", sequence=0)).acknowledged
    retried = batch_of(sim, b"retried", sequence=1)
    pair.strand(batch=retried)
    pair.write(b"other", acks=1)
    sim.restart(1)
    assert pair.await_agreement() == [b"kept", b"other"]

    sim.stop(2)
    assert pair.write(batch=retried, acks=1).offset == 2


@pytest.mark.parametrize("stored", [0, 1])
def test_p6_batches_behind_one_that_came_too_early_fail_as_it_did(sim, pair, stored):
    """OUT_OF_ORDER_SEQUENCE_NUMBER would have librdkafka resend stored batches as new ones."""
    batches = [batch_of(sim, b"value", sequence=each) for each in range(stored + 3)]
    assert all(pair.write(batch=each).acknowledged for each in batches[:stored])
    sim.crash(2)
    assert pair.write(batch=batches[stored]).error == ErrorCode.NOT_ENOUGH_REPLICAS
    sim.restart(2)
    pair.await_agreement()
    for behind in batches[stored + 1 :]:
        assert pair.write(batch=behind).error == ErrorCode.NOT_ENOUGH_REPLICAS
    assert [pair.write(batch=each).offset for each in batches] == list(range(stored + 3))


def test_p6_a_batch_is_taken_once_the_one_refused_here_has_come_through_another_leader(sim, orders):
    first, second = (batch_of(sim, b"value", sequence=each) for each in range(2))
    assert orders.write(batch=first, to=2).error == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert orders.write(batch=first).offset == 0
    sim.crash(1)
    assert orders.write(batch=second).offset == 1


def test_producer_ids_are_never_given_twice(sim):
    def new_ids():
        request = InitProducerIdRequest(transactional_id=None)
        replies = [sim.ask(messages.INIT_PRODUCER_ID, request, broker) for broker in (1, 1, 2)]
        return {reply.producer_id for reply in replies if not reply.error_code}

    before = new_ids()
    for node_id in (1, 9):
        sim.machines[node_id].power_off(torn=False)
    sim.restart(1, 9)
    assert len(before | new_ids()) == 6
