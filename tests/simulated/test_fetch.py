"""How a broker answers fetches and questions about offsets."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import offset_for_leader_epoch
from tests.support.scenario import EARLIEST, LATEST, Handle
from tests.support.traffic import partitions_in
from tests.support.wire_requests import fetching, values_in, wanting

KILOBYTE = b"k" * 1000


@pytest.fixture
def history(sim, pair):
    """Offsets 0-1 are of epoch 0, and 2, uncommitted, of epoch 4. Broker 1 leads epoch 6 alone."""
    pair.commit(b"0", b"1")
    pair.await_high_watermark(2, 1, 2)
    sim.stop(2)
    for leaving, returning in ((1, 2), (2, 1)):
        pair.take_turns(leaving, returning)
    pair.write(b"2", acks=1)
    pair.take_turns(1, 1)
    assert pair.state.leader_epoch == 6
    return pair


def test_f3_checks_come_in_order(sim, history):
    follower, stale = sim.identity(2), (2, sim.identity(2)[1] - 1)
    unknown = Handle(sim, "unknown", (b"u" * 16, 0))
    assert unknown.read(broker=1, epoch=0).error_code == ErrorCode.UNKNOWN_TOPIC_ID
    # Each request also has every fault that is checked after the one that it is refused for.
    for expected, broker, sender, offset, epoch in [
        (ErrorCode.FENCED_LEADER_EPOCH, 1, (3, -1), -1, 5),
        (ErrorCode.UNKNOWN_LEADER_EPOCH, 1, stale, -1, 7),
        (ErrorCode.NOT_LEADER_OR_FOLLOWER, 3, (3, -1), -1, 6),
        (ErrorCode.UNKNOWN_LEADER_EPOCH, 1, (3, -1), -1, 6),
        (ErrorCode.NOT_LEADER_OR_FOLLOWER, 1, stale, -1, -1),
        (ErrorCode.OFFSET_OUT_OF_RANGE, 1, follower, -1, 6),
    ]:
        answer = history.read(offset, broker, sender, epoch=epoch, last_epoch=1)
        assert (answer.error_code, answer.diverging_epoch) == (expected, None)
        assert answer.records == b""

    assert history.read(9, sender=follower, last_epoch=1).diverging_epoch is not None
    assert history.read(9, sender=follower).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_f3_a_follower_checks_the_epoch_first_and_serves_only_modern_consumers(sim, orders):
    orders.commit(b"a")
    orders.await_high_watermark(1, 2)
    replica = sim.identity(3)
    assert orders.read(0, 2, replica, epoch=1).error_code == ErrorCode.UNKNOWN_LEADER_EPOCH
    assert orders.read(0, 2, replica, epoch=0).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert orders.read(broker=2, version=10).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert values_in(orders.read(broker=2, version=11)) == [b"a"]


def test_f4_offset_for_leader_epoch_gives_the_end_of_the_largest_epoch_not_above(sim, history):
    def end_of(epoch, current=-1, broker=1):
        module = offset_for_leader_epoch
        wanted = module.OffsetForLeaderPartition(current_leader_epoch=current, leader_epoch=epoch)
        topics = [module.OffsetForLeaderTopic(topic="orders", partitions=[wanted])]
        [answer] = partitions_in(sim.ask(module.API, module.API.request(topics=topics), broker))
        return answer.error_code or (answer.leader_epoch, answer.end_offset)

    assert [end_of(epoch) for epoch in (0, 3, 4, 5, 6, 7, -1)] == [
        *[(0, 2), (0, 2), (4, 3), (4, 3), (6, 3)],
        *[(-1, -1)] * 2,
    ]
    assert end_of(0, current=5) == ErrorCode.FENCED_LEADER_EPOCH
    assert end_of(0, current=7) == ErrorCode.UNKNOWN_LEADER_EPOCH
    assert end_of(0, broker=3) == ErrorCode.NOT_LEADER_OR_FOLLOWER


@pytest.mark.parametrize(
    ("offset", "last_epoch", "diverging"), [(3, 0, (0, 2)), (1, 2, (0, 2)), (4, 4, (4, 3))]
)
def test_f5_a_diverging_follower_is_told_at_once_and_nothing_is_recorded(
    sim, history, offset, last_epoch, diverging
):
    wanted = wanting(history, offset, last_epoch=last_epoch)
    request = fetching(wanted, sender=sim.identity(2), max_wait_ms=60_000)
    [answer] = partitions_in(sim.finish(sim.send(1, messages.FETCH, request), timeout=0.1))
    assert (answer.diverging_epoch.epoch, answer.diverging_epoch.end_offset) == diverging
    assert (answer.error_code, answer.records) == (ErrorCode.NONE, b"")
    assert history.replica(1).leadership.followers[2].position == -1


@pytest.mark.parametrize("last_epoch", [0, -1])
def test_f5_f7_a_matching_follower_gets_records_and_is_recorded(sim, history, last_epoch):
    wanted = wanting(history, 2, last_epoch=last_epoch)
    wanted.partitions[0].log_start_offset = 0
    [answer] = partitions_in(sim.ask(messages.FETCH, fetching(wanted, sender=sim.identity(2)), 1))
    assert (answer.diverging_epoch, values_in(answer)) == (None, [b"2"])
    follower = history.replica(1).leadership.followers[2]
    assert (follower.position, follower.start_offset) == (2, 0)
    assert follower.broker_epoch == sim.identity(2)[1]


def test_f7_a_parked_fetch_is_not_recorded_again_when_it_wakes(sim, orders):
    orders.commit(b"a")
    sim.stall(3)
    request = fetching(wanting(orders, 1), sender=sim.identity(3), max_wait_ms=60_000)
    parked = sim.send(1, messages.FETCH, request)
    sim.run_for(0.1)
    sim.crash(3)
    sim.run_until(lambda: orders.leads(1))
    # A later fetch shows a shorter log, as after a restart.
    orders.read(0, sender=sim.identity(3))
    orders.write(b"b", acks=1)
    assert values_in(partitions_in(sim.finish(parked))[0]) == [b"b"]
    assert orders.replica(1).leadership.followers[3].position == 0


@pytest.mark.parametrize("version", range(messages.FETCH.oldest, messages.FETCH.newest + 1))
def test_f8_every_version_returns_whole_batches(orders, version):
    orders.commit(b"a", b"b")
    orders.commit(b"c")
    answer = orders.read(1, version=version)
    assert values_in(answer) == [b"a", b"b", b"c"]
    assert (answer.high_watermark, answer.last_stable_offset) == (3, 3)
    assert answer.log_start_offset == (0 if version >= 5 else -1)


@pytest.mark.parametrize(
    ("for_each", "for_all", "counts"),
    [(9999, 9999, [3, 3]), (2500, 9999, [2, 2]), (9999, 4500, [3, 1]), (1, 1, [1, 0])],
)
def test_f8_only_the_first_batch_may_exceed_a_size_limit(sim, for_each, for_all, counts):
    partitions = sim.create_topic("orders", (1,), (1,))
    for partition in partitions * 3:
        partition.commit(KILOBYTE)
    wanted = [wanting(each, max_bytes=for_each) for each in partitions]
    answers = partitions_in(sim.ask(messages.FETCH, fetching(*wanted, max_bytes=for_all), 1))
    assert [len(values_in(answer)) for answer in answers] == counts


def test_f8_a_fetch_parks_until_it_has_its_least_bytes_or_its_time_is_up(sim, orders):
    def park(least_bytes):
        request = fetching(wanting(orders), min_bytes=least_bytes, max_wait_ms=5000)
        return sim.send(1, messages.FETCH, request)

    satisfied, greedy = park(2000), park(9000)
    orders.commit(KILOBYTE)
    assert not sim.reaches(satisfied.done, 1)
    orders.commit(KILOBYTE)
    assert len(values_in(partitions_in(sim.finish(satisfied, timeout=0.1))[0])) == 2
    assert not sim.reaches(greedy.done, 3.8)
    assert len(values_in(partitions_in(sim.finish(greedy, timeout=0.3))[0])) == 2


def test_f8_a_parked_fetch_is_checked_again_when_the_leader_epoch_changes(sim, orders):
    parked = sim.send(2, messages.FETCH, fetching(wanting(orders, epoch=0), max_wait_ms=60_000))
    assert not sim.reaches(parked.done, 1)
    sim.crash(1)
    [answer] = partitions_in(sim.finish(parked, timeout=0.1))
    assert answer.error_code == ErrorCode.FENCED_LEADER_EPOCH
    assert (answer.current_leader.leader_id, answer.current_leader.leader_epoch) == (2, 1)


@pytest.mark.parametrize("broker", [1, 2], ids=["leader", "follower"])
@pytest.mark.parametrize("isolation", [0, 1])
def test_f15_consumers_read_only_below_the_high_watermark(sim, orders, broker, isolation):
    def read(offset):
        request = fetching(wanting(orders, offset), isolation_level=isolation, max_wait_ms=1000)
        return sim.send(broker, messages.FETCH, request)

    orders.commit(b"committed")
    sim.stall(3)
    orders.write(b"not", b"yet", acks=1)
    orders.await_high_watermark(1, 2)
    sim.run_until(lambda: len(orders.values_on(2)) == 3)
    assert values_in(partitions_in(sim.finish(read(0)))[0]) == [b"committed"]
    for offset in (1, 2, 3):
        waiting = read(offset)
        assert not sim.reaches(waiting.done, 0.9)
        [answer] = partitions_in(sim.finish(waiting))
        assert (answer.error_code, answer.records) == (ErrorCode.NONE, b"")
    assert orders.read(4, broker).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_f17_a_new_leader_withholds_offsets_that_could_go_backwards(sim, history):
    far_future = 2**62
    for timestamp in (LATEST, far_future):
        assert history.list_offset(timestamp, 5).error_code == ErrorCode.OFFSET_NOT_AVAILABLE
        assert history.list_offset(timestamp, 4).error_code == ErrorCode.LEADER_NOT_AVAILABLE
    for timestamp in (EARLIEST, 0):
        found = history.list_offset(timestamp)
        assert (found.error_code, found.offset, found.leader_epoch) == (ErrorCode.NONE, 0, 0)
    assert history.consume_all() == [b"0", b"1"]

    sim.restart(2)
    history.await_agreement()
    latest, beyond = history.list_offset(LATEST), history.list_offset(far_future)
    assert (latest.offset, latest.leader_epoch) == (3, 6)
    assert (beyond.error_code, beyond.offset) == (ErrorCode.NONE, -1)


def test_f17_offsets_come_only_from_the_leader_and_from_below_its_high_watermark(sim, orders):
    assert [orders.list_offset(each).offset for each in (EARLIEST, LATEST)] == [0, 0]
    assert orders.list_offset(LATEST, broker=2).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    sim.stall(3)
    orders.write(b"uncommitted", acks=1)
    assert [orders.list_offset(each).offset for each in (LATEST, 0)] == [0, -1]
