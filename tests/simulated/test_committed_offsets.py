"""C4 and C5, and offsets in transactions."""

import asyncio

import pytest

from floodmark.coordination.shard import Shard
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.delete_groups import DeleteGroupsRequest
from floodmark.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.support.groups import (
    GROUP,
    ClassicMember,
    Consumer,
    commit,
    committed,
    fetch_offsets,
    form_group,
    join_all,
    listed,
    settle,
)
from tests.support.operating import configure
from tests.support.transactions import FIRST, SECOND, Producer

RETENTION, UNSTABLE = 60, "UNSTABLE_OFFSET_COMMIT"


@pytest.fixture
def sim(simulate):
    return simulate(
        group_initial_rebalance_delay_ms=0,
        offsets_retention_minutes=RETENTION // 60,
        offsets_retention_check_interval_ms=2000,
        offsets_commit_timeout_ms=2000,
        offset_metadata_max_bytes=10,
        log_cleaner_backoff_ms=1000,
    ).place_coordinators()


@pytest.fixture(params=[FIRST, SECOND])
def producer(sim, request):
    return Producer(sim, request.param).start()


def test_c4_a_commit_needs_a_member_of_the_present_generation(sim, orders):
    leader, follower = form_group(ClassicMember(sim), ClassicMember(sim))
    leader.begin_join()
    # Members commit what they have read before they join again.
    assert follower.commit(orders, 1) == 0
    follower.begin_join().joined()
    assert follower.commit(orders, 2) == ErrorCode.REBALANCE_IN_PROGRESS
    leader.joined(), leader.sync()
    assert commit(orders, 3, leader.id, leader.generation - 1) == ErrorCode.ILLEGAL_GENERATION
    assert commit(orders, 4, "stranger", leader.generation) == ErrorCode.UNKNOWN_MEMBER_ID
    assert commit(orders, 5) == ErrorCode.UNKNOWN_MEMBER_ID
    assert committed(orders) == 1


def test_c4_a_commit_comes_back_whole_from_the_next_coordinator(sim, orders):
    [nothing] = fetch_offsets(sim, orders).topics[0].partitions
    assert (nothing.committed_offset, nothing.committed_leader_epoch) == (-1, -1)
    assert (nothing.metadata, nothing.error_code) == ("", 0)
    assert not commit(orders, 9)
    assert not commit(orders, 7, committed_leader_epoch=3, committed_metadata="ten bytes!")
    assert (
        commit(orders, 8, committed_metadata="eleven byte") == ErrorCode.OFFSET_METADATA_TOO_LARGE
    )
    sim.offsets.fail_over()
    for asked in (orders, None):
        [found] = fetch_offsets(sim, asked).topics[0].partitions
        assert (found.committed_offset, found.committed_leader_epoch) == (7, 3)
        assert found.metadata == "ten bytes!"
    assert fetch_offsets(sim, orders, broker=1).error_code == ErrorCode.NOT_COORDINATOR


def test_c4_a_coordinator_that_is_loading_says_so_and_never_that_there_is_no_offset(
    sim, orders, monkeypatch
):
    load = Shard.load

    async def load_slowly(shard):
        await asyncio.sleep(5)
        await load(shard)

    assert not commit(orders, 7)
    monkeypatch.setattr(Shard, "load", load_slowly)
    sim.offsets.fail_over()
    assert committed(orders) == "COORDINATOR_LOAD_IN_PROGRESS"
    assert commit(orders, 8) == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    sim.run_for(5)
    assert committed(orders) == 7


def test_c4_an_offset_that_the_next_coordinator_may_lack_is_neither_confirmed_nor_shown(
    sim, orders
):
    assert not commit(orders, 1)
    stalled, began = sim.stall_everywhere(1, 3), sim.now
    assert commit(orders, 2) == ErrorCode.COORDINATOR_NOT_AVAILABLE
    assert 2 <= sim.now - began < 3
    assert committed(orders) == "COORDINATOR_NOT_AVAILABLE"
    sim.machines[2].kill()
    sim.release(*stalled)
    sim.offsets.fail_over()
    assert committed(orders) == 1


def test_c4_a_coordinator_below_the_minimum_isr_refuses_changes_but_answers_reads(sim, orders):
    assert not commit(orders, 1)
    sim.stop(1), sim.stop(3)
    sim.await_metadata()
    assert commit(orders, 2) == ErrorCode.COORDINATOR_NOT_AVAILABLE
    assert committed(orders) == 1


@pytest.mark.parametrize(("commits", "offset"), [(True, 2), (False, 1)])
@pytest.mark.parametrize("moved", [False, True])
def test_c4_an_offset_in_a_transaction_is_unstable_until_its_marker(
    sim, orders, producer, commits, offset, moved
):
    assert not commit(orders, 1)
    assert not producer.add_offsets().commit_offset(orders, 2)
    if moved:
        sim.offsets.fail_over()
    held = sim.hold(api=private.WRITE_MARKERS, requests=True)
    assert not producer.end(commits)
    assert (committed(orders), committed(orders, stable=True)) == (1, UNSTABLE)
    sim.release(held)
    sim.run_for(1)
    assert committed(orders, stable=True) == offset


def test_c4_a_transaction_that_commits_during_a_rebalance_leaves_no_offset_pending(
    sim, orders, producer
):
    [member] = form_group(ClassicMember(sim))
    identity = {"member_id": member.id, "generation_id_or_member_epoch": member.generation}
    assert not producer.add_offsets().commit_offset(orders, 5, "streams", **identity)
    join_all(member, ClassicMember(sim))
    assert producer.commit_offset(orders, 6, **identity) == ErrorCode.ILLEGAL_GENERATION
    producer.finish(True)
    [found] = fetch_offsets(sim, orders, stable=True).topics[0].partitions
    assert (found.committed_offset, found.metadata) == (5, "streams")


def test_c4_the_later_record_wins_in_memory_after_loading_and_after_compaction(sim, orders):
    producer = Producer(sim).start()
    assert not producer.add_offsets().commit_offset(orders, 5)
    assert not commit(orders, 3)
    producer.finish(True)
    assert committed(orders) == 3
    sim.restart(sim.offsets.fail_over())
    assert committed(orders) == 3
    assert not configure(sim, OFFSETS_TOPIC, max_compaction_lag_ms=1)
    sim.run_until(lambda: all(not sim.offsets.headers_on(each)[0].count for each in sim.brokers))
    sim.offsets.fail_over()
    assert committed(orders) == 3


def test_c5_offsets_expire_only_a_retention_after_their_group_has_emptied(sim, orders):
    [member] = form_group(ClassicMember(sim, session=600))
    assert not member.commit(orders, 7)
    sim.run_for(RETENTION + 5)
    assert not member.leave()
    sim.restart(sim.offsets.fail_over())
    sim.run_for(RETENTION - 20)
    assert committed(orders) == 7
    sim.run_for(20)
    assert (committed(orders), listed(sim)) == (-1, [])
    sim.offsets.fail_over()
    assert (committed(orders), listed(sim)) == (-1, [])


@pytest.mark.parametrize("classic", [True, False])
def test_c5_a_live_group_loses_only_the_offsets_of_topics_that_it_left(sim, orders, classic):
    left = sim.create_partition(name="left")
    member = form_group(ClassicMember(sim, session=600))[0] if classic else Consumer(sim, "only")
    assert not member.beat()
    assert not member.commit(orders, 7) and not member.commit(left, 8)
    for expected in (8, -1):
        sim.run_for(RETENTION / 2 + 2)
        assert not member.beat()
        assert (committed(orders), committed(left)) == (7, expected)


@pytest.mark.parametrize(("retention", "lifetime"), [(-1, RETENTION), (10_000, 10)])
def test_c5_offsets_without_members_age_from_their_commit(sim, orders, retention, lifetime):
    assert not commit(orders, 7, version=4, retention=retention)
    sim.run_for(lifetime - 1)
    assert committed(orders) == 7
    sim.run_for(4)
    assert committed(orders) == -1


def test_c5_an_offset_does_not_expire_under_an_open_transaction(sim, orders):
    assert not commit(orders, 1)
    producer = Producer(sim).start()
    assert not producer.add_offsets().commit_offset(orders, 2)
    sim.run_for(RETENTION + 5)
    assert (committed(orders), committed(orders, stable=True)) == (1, UNSTABLE)


def test_c5_offsets_go_with_their_topic_and_do_not_pass_to_another_of_its_name(sim, orders):
    assert not commit(orders, 7)
    sim.delete_topic("orders")
    again = sim.create_partition()
    assert (committed(again), fetch_offsets(sim).topics) == (-1, [])
    sim.offsets.fail_over()
    assert committed(again) == -1


def test_c5_only_an_empty_group_is_deleted_and_its_offsets_stay_gone(sim, orders):
    def delete():
        request = DeleteGroupsRequest(groups_names=[GROUP])
        return sim.offsets.ask(messages.DELETE_GROUPS, request).results[0].error_code

    settle(member := Consumer(sim, "only"))
    assert not member.commit(orders, 7)
    assert delete() == ErrorCode.NON_EMPTY_GROUP
    member.leave()
    assert delete() == 0
    sim.offsets.fail_over()
    assert (committed(orders), delete()) == (-1, ErrorCode.GROUP_ID_NOT_FOUND)


@pytest.mark.parametrize(
    ("key_type", "name", "prefix", "minimum"),
    [(0, OFFSETS_TOPIC, "offsets_topic", 1), (1, TRANSACTIONS_TOPIC, "transaction_state_log", 3)],
)
def test_an_internal_topic_is_made_on_first_use_as_its_settings_say(
    simulate, key_type, name, prefix, minimum
):
    shape = {"num_partitions": 4, "replication_factor": 2, "segment_bytes": 5000}
    settings = {f"{prefix}_{each}": value for each, value in shape.items()}
    sim = simulate(transaction_state_log_min_isr=3, **settings)
    request = FindCoordinatorRequest(key_type=key_type, coordinator_keys=["a"])
    [found] = sim.ask(messages.FIND_COORDINATOR, request).coordinators
    topic = sim.image.topics_by_name[name]
    config = sim.image.config_of(topic)
    assert [len(each.replicas) for each in topic.partitions] == [2] * 4
    assert (config.cleanup_policy, config.segment_bytes) == (("compact",), 5000)
    assert config.min_insync_replicas == minimum
    assert found.node_id == topic.partitions[ord("a") % 4].leader
