"""Fetch sessions, on both sides."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import ForgottenTopic
from tests.support.traffic import partitions_in
from tests.support.wire_requests import fetching, values_in, wanting


class Reader:
    """A session with broker 1, opened at once."""

    def __init__(self, sim, *wanted, sender=None):
        self.sim, self.sender = sim, sender
        self.session_id = self.epoch = 0
        self.opening = self.next(*wanted)
        self.session_id = self.opening.session_id

    def send(self, *wanted, version=None, **fields):
        fields = {"session_id": self.session_id, "session_epoch": self.epoch, **fields}
        request = fetching(*wanted, sender=self.sender, **fields)
        return self.sim.send(1, messages.FETCH, request, version)

    def next(self, *wanted, **fields):
        reply = self.sim.finish(self.send(*wanted, **fields))
        self.epoch += not reply.error_code
        return reply

    @property
    def is_known(self):
        return self.next().error_code != ErrorCode.FETCH_SESSION_ID_NOT_FOUND


@pytest.fixture
def partitions(sim):
    return sim.create_topic("orders", (1,), (1,), (1,))


def listed(reply):
    return {answer.partition_index: values_in(answer) for answer in partitions_in(reply)}


def test_f12_later_requests_fetch_again_with_the_cached_values(sim, partitions):
    first, second, third = partitions
    first.commit(b"a")
    reader = Reader(sim, wanting(first), wanting(second))
    assert listed(reader.opening) == {0: [b"a"], 1: []}
    assert listed(reader.next()) == {0: [b"a"]}
    assert listed(reader.next(wanting(first, 1), wanting(third))) == {2: []}

    for partition in partitions:
        partition.commit(b"b")
    forgotten = [ForgottenTopic(topic_id=second.key[0], partitions=[1])]
    assert listed(reader.next(forgotten_topics_data=forgotten)) == {0: [b"b"], 2: [b"b"]}


@pytest.mark.parametrize("epoch", [0, -1])
def test_f12_a_full_fetch_closes_the_session_that_it_names(sim, partitions, epoch):
    reader = Reader(sim, wanting(partitions[0]))
    reply = reader.next(wanting(partitions[1]), session_epoch=epoch)
    assert listed(reply) == {1: []}
    assert bool(reply.session_id) == (epoch == 0)
    assert not reader.is_known


def test_f12_a_request_that_lists_nothing_waits_on_the_sessions_partitions(sim, partitions):
    parked = Reader(sim, *map(wanting, partitions)).send(max_wait_ms=60_000)
    assert not sim.reaches(parked.done, 5)
    partitions[1].commit(b"a")
    assert listed(sim.finish(parked, timeout=0.1)) == {1: [b"a"]}


def test_f12_f7_fetches_that_list_nothing_still_show_a_follower_to_be_caught_up(sim, orders):
    sim.run_for(60)
    sim.stall(3)
    orders.write(b"a", acks=1)
    assert not sim.reaches(lambda: 3 not in orders.state.isr, 29)
    orders.await_isr(1, 2)


def test_f13_a_reply_lists_only_partitions_with_news(sim, partitions):
    first, second, third = partitions
    third.commit(b"a")
    reader = Reader(sim, wanting(first), wanting(second), wanting(third, 1))
    assert listed(reader.next()) == {}

    first.commit(b"a")
    changes = wanting(first, 1), wanting(second, 5), wanting(third, 9, last_epoch=0)
    moved, failed, diverged = partitions_in(reader.next(*changes))
    assert (moved.high_watermark, moved.records) == (1, b"")
    assert failed.error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert diverged.diverging_epoch.end_offset == 1
    assert listed(reader.next()) == {1: [], 2: []}


def test_f13_a_partition_that_returned_records_moves_to_the_back(sim, partitions):
    reader = Reader(sim, *map(wanting, partitions))
    for partition in partitions:
        partition.commit(b"a")
    replies = [listed(reader.next(max_bytes=1)) for _ in range(4)]
    assert [[index for index in each if each[index]] for each in replies] == [[0], [1], [2], [0]]


def test_f14_a_request_that_does_not_fit_its_session_is_refused(sim, partitions):
    reader = Reader(sim, wanting(partitions[0]))
    other_id = reader.session_id ^ 1
    assert reader.next(session_id=other_id).error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert reader.next(session_epoch=2).error_code == ErrorCode.INVALID_FETCH_SESSION_EPOCH
    assert reader.next(version=12).error_code == ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR


@pytest.mark.parametrize(
    "error",
    [
        ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
        ErrorCode.INVALID_FETCH_SESSION_EPOCH,
        ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
        None,
    ],
    ids=lambda error: error.name if error else "lost reply",
)
def test_f14_a_fetcher_starts_a_new_session_after_a_failure(sim, error):
    def fail_once(call):
        if error and len(calls.answered) == 1:
            call.reply.error_code, call.reply.responses = error, []

    orders, _ = sim.create_topic("orders", (1, 2), (1, 2))
    sim.run_for(1)
    calls = sim.watch_fetches(2, 1, fail_once)
    sim.run_until(lambda: calls)
    if error is None:
        replies = sim.hold_fetch_replies(2)
        sim.run_until(lambda: sim.fabric.held(replies))
        sim.lose(replies)
    sim.run_until(lambda: len(calls) == 2)
    assert calls[0].request.session_epoch > 0
    assert (calls[1].request.session_epoch, len(calls[1].asked)) == (0, 2)
    assert orders.write(b"a").acknowledged


def test_f14_a_full_cache_evicts_the_idle_and_for_a_follower_a_consumer(simulate):
    sim = simulate(max_incremental_fetch_session_cache_slots=1)
    wanted = wanting(sim.create_partition(replicas=(1,)))
    idle = Reader(sim, wanted)
    sim.run_for(119)
    refused = Reader(sim, wanted)
    assert (refused.session_id, listed(refused.opening)) == (0, {0: []})
    sim.run_for(2)
    consumer = Reader(sim, wanted)
    assert consumer.session_id and not idle.is_known

    follower = Reader(sim, wanted, sender=sim.identity(2))
    assert follower.session_id and not consumer.is_known
    assert Reader(sim, wanted, sender=sim.identity(3)).session_id == 0
    assert follower.is_known


def test_f14_followers_replicate_without_any_session(simulate):
    sim = simulate(max_incremental_fetch_session_cache_slots=0)
    calls = sim.watch_fetches(2, 1)
    for partition in sim.create_topic("orders", (1, 2), (1, 2)):
        partition.commit(b"a")
        assert partition.await_agreement() == [b"a"]
    assert {call.request.session_epoch for call in calls} == {0}
