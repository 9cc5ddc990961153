"""C2-C4 under the consumer protocol."""

import struct

import pytest

from floodmark.groups.consumer.classic_protocol import write_assignment
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.sim.requests import more_partitions
from tests.support.groups import (
    AWAY,
    JOINING,
    REBALANCE,
    ClassicMember,
    Consumer,
    committed,
    describe_consumers,
    form_group,
    join_all,
    listed,
    settle,
    subscription,
)

SESSION = 40


@pytest.fixture
def sim(simulate):
    return simulate(group_consumer_session_timeout_ms=SESSION * 1000).place_coordinators()


@pytest.fixture
def partitions(sim):
    return sim.create_topic("orders", *[(1,)] * 4)


@pytest.fixture
def first(sim, partitions):
    """The only member so far."""
    consumer = Consumer(sim, "first")
    assert settle(consumer) == [len(partitions)]
    return consumer


@pytest.mark.parametrize("moves_after", [None, 0, 1, 2])
def test_c3_a_partition_is_given_only_once_its_last_owner_has_let_go(sim, first, moves_after):
    second, everything = Consumer(sim, "second"), first.owned
    # The first member learns that it must let go, and then reports that it has.
    for step, (member, counts) in enumerate([(second, [4, 0]), (first, [2, 0]), (first, [2, 2])]):
        assert not member.beat()
        if step == moves_after:
            sim.offsets.fail_over()
        assert not second.beat()
        assert [len(first.owned), len(second.owned)] == counts
    assert first.owned | second.owned == everything
    assert first.epoch == second.epoch


def test_c2_c3_a_member_that_does_not_let_go_is_removed_at_its_rebalance_timeout(sim, first):
    second, everything = Consumer(sim, "second"), first.owned
    assert not second.beat() and not first.beat()
    sim.run_for(REBALANCE - 1)
    first.owned = everything
    assert not first.beat() and not second.beat()
    assert not second.owned
    sim.run_for(2)
    assert first.beat() == ErrorCode.UNKNOWN_MEMBER_ID
    assert settle(second) == [4]


@pytest.mark.parametrize("moved", [False, True])
def test_c2_a_silent_consumer_loses_its_partitions_when_its_session_ends(sim, first, moved):
    second = Consumer(sim, "second")
    settle(first, second)
    if moved:
        sim.offsets.fail_over()
    sim.run_for(SESSION - 2)
    assert settle(second) == [2]
    sim.run_for(3)
    assert settle(second) == [4]
    assert first.beat() == ErrorCode.UNKNOWN_MEMBER_ID


def test_c3_a_member_that_left_frees_its_partitions_at_once_and_for_good(sim, first):
    second = Consumer(sim, "second")
    settle(first, second)
    first.leave()
    sim.offsets.fail_over()
    assert settle(second) == [4]


def test_c3_a_lost_answer_is_forgiven_but_a_member_that_is_further_behind_is_fenced(sim, first):
    oldest, second = first.epoch, Consumer(sim, "second")
    settle(first, second)
    first.epoch = oldest
    assert not first.beat()
    assert first.epoch == second.epoch
    second.leave()
    settle(first)
    first.epoch = oldest
    assert first.beat() == ErrorCode.FENCED_MEMBER_EPOCH
    first.epoch, first.owned = JOINING, set()
    assert settle(first) == [4]


@pytest.mark.usefixtures("partitions")
def test_c2_a_static_consumer_keeps_its_partitions_through_a_restart(sim):
    old, other = Consumer(sim, "old", instance_id="a"), Consumer(sim, "other")
    settle(old, other)
    owned, epoch, new = old.owned, other.epoch, Consumer(sim, "new", instance_id="a")
    assert new.beat() == ErrorCode.UNRELEASED_INSTANCE_ID
    old.leave(AWAY)
    sim.offsets.fail_over()
    assert not other.beat()
    assert settle(new, other) == [2, 2]
    assert (new.owned, other.epoch) == (owned, epoch)
    old.epoch = epoch
    assert old.beat() == ErrorCode.FENCED_INSTANCE_ID


@pytest.mark.usefixtures("partitions")
def test_c2_a_static_consumer_that_stays_away_loses_its_partitions(sim):
    away, other = Consumer(sim, "away", instance_id="a"), Consumer(sim, "other")
    settle(away, other)
    away.leave(AWAY)
    for _ in range(2):
        assert not other.beat()
        assert len(other.owned) == 2
        sim.run_for(SESSION / 2 + 1)
    assert settle(other) == [4]


def test_c3_the_target_follows_new_partitions_and_a_topic_that_is_made_again(sim, first):
    assert (
        not sim.ask(messages.CREATE_PARTITIONS, more_partitions("orders", 6)).results[0].error_code
    )
    sim.await_metadata()
    assert settle(first) == [6]
    sim.delete_topic("orders")
    assert settle(first) == [0]
    [again] = sim.create_topic("orders", (2,))
    settle(first)
    assert first.owned == {again.key}


def test_c3_a_pattern_matches_whole_names_and_topics_that_come_later(sim):
    [early], _ = sim.create_topic("log-1", (2,)), sim.create_topic("catalog-1", (2,))
    consumer = Consumer(sim, "first", topics=(), subscribed_topic_regex="log-[0-9]")
    assert settle(consumer) == [1]
    sim.offsets.fail_over()
    [late] = sim.create_topic("log-2", (3,))
    settle(consumer)
    assert consumer.owned == {early.key, late.key}
    assert consumer.beat(subscribed_topic_regex="(") == ErrorCode.INVALID_REGULAR_EXPRESSION
    assert not consumer.beat(subscribed_topic_regex="", subscribed_topic_names=["log-2"])
    assert consumer.owned == {late.key}


def test_c4_an_older_epoch_commits_only_for_partitions_that_the_member_had_then(
    sim, first, partitions
):
    second = Consumer(sim, "second")
    settle(first, second)
    earlier = first.epoch
    kept = partitions[min(first.owned)[1]]
    gained = partitions[min(second.owned)[1]]
    second.leave()
    settle(first)
    assert first.commit(kept, 1, earlier) == 0
    assert first.commit(gained, 1, earlier) == ErrorCode.STALE_MEMBER_EPOCH
    assert first.commit(kept, 2, first.epoch + 1) == ErrorCode.STALE_MEMBER_EPOCH
    assert second.commit(gained, 1, earlier) == ErrorCode.UNKNOWN_MEMBER_ID
    assert (committed(kept), committed(gained)) == (1, -1)


def test_an_empty_group_changes_its_protocol_and_keeps_its_offsets(sim, first, partitions):
    assert not first.commit(partitions[0], 7)
    first.leave()
    [member] = form_group(ClassicMember(sim))
    sim.restart(sim.offsets.fail_over())
    assert listed(sim) == [("classic", "Stable")]
    assert not member.leave()
    settle(Consumer(sim, "again"))
    sim.offsets.fail_over()
    assert (listed(sim), committed(partitions[0])) == ([("consumer", "Stable")], 7)


def test_consumers_get_the_assignor_the_interval_and_the_room_that_the_settings_give(simulate):
    sim = simulate(
        group_consumer_assignors="range",
        group_consumer_heartbeat_interval_ms=1234,
        group_consumer_max_size=2,
    ).place_coordinators()
    sim.create_topic("orders", (2,)), sim.create_topic("payments", (2,))
    assert Consumer(sim, "odd", server_assignor="uniform").beat() == ErrorCode.UNSUPPORTED_ASSIGNOR
    pair = [Consumer(sim, name, ("orders", "payments")) for name in "ab"]
    assert sorted(settle(*pair)) == [0, 2]
    assert (describe_consumers(sim).assignor_name, pair[0].reply.heartbeat_interval_ms) == (
        "range",
        1234,
    )
    assert Consumer(sim, "third").beat() == ErrorCode.GROUP_MAX_SIZE_REACHED


def test_c9_a_partition_between_two_cooperative_rounds_gets_no_second_owner(sim, partitions):
    old = ClassicMember(sim, protocols=("cooperative-sticky",))
    owned = struct.pack(">iiH6si4i", -1, 1, 6, b"orders", 4, 0, 1, 2, 3)
    old.metadata = b"\0\1" + subscription("orders", owned=owned)[2:]
    join_all(old)
    assert not old.sync({old: write_assignment({"orders": [0, 1]})}).error_code
    new = Consumer(sim, "new")
    assert not new.beat() and not new.beat() and new.owned == set()
    old.metadata = subscription("orders", owned=struct.pack(">i", -1))
    assert not old.begin_join().joined().error_code
    assert not new.beat() and len(new.owned) == 2


def test_c9_a_group_is_classic_again_once_its_last_member_has_synced(sim, first):
    old = ClassicMember(sim)
    old.metadata = subscription("orders", owned=struct.pack(">i", -1))
    assert not old.begin_join().joined().error_code
    first.leave()
    assert not old.begin_join().joined().error_code and not old.sync().error_code
    assert [kind for kind, _ in listed(sim)] == ["classic"]
