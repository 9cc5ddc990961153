"""C1 and C2 under the classic protocol."""

import pytest

from floodmark.protocol.errors import ErrorCode
from tests.support.groups import (
    REBALANCE,
    SESSION,
    ClassicMember,
    describe_classic,
    describe_consumers,
    form_group,
    join_all,
    listed,
    subscription,
)

REJOIN, UNKNOWN = ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.UNKNOWN_MEMBER_ID


@pytest.fixture
def sim(simulate):
    return simulate(group_initial_rebalance_delay_ms=0).place_coordinators()


@pytest.fixture
def members(sim):
    return form_group(ClassicMember(sim), ClassicMember(sim))


@pytest.fixture
def static(sim):
    return form_group(*(ClassicMember(sim, name, session=2 * REBALANCE) for name in "ab"))


def ids(described):
    return {each.member_id for each in described.members}


def test_c1_a_generation_begins_when_the_last_member_has_joined(sim, members):
    leader, follower = members
    generation, newcomer = leader.generation, ClassicMember(sim).begin_join()
    assert (leader.beat(), follower.beat()) == (REJOIN, REJOIN)
    leader.begin_join()
    assert not leader.joining.done() and not newcomer.joining.done()
    assert follower.begin_join().joining.done()
    replies = [each.joined() for each in (leader, follower, newcomer)]
    assert {(each.generation_id, each.leader) for each in replies} == {(generation + 1, leader.id)}
    assert [len(each.members) for each in replies] == [3, 0, 0]


def test_c1_c2_a_generation_begins_without_a_member_that_only_sends_heartbeats(sim, members):
    leader, slow = members
    leader.begin_join()
    assert slow.beat_for(REBALANCE - 2) == {REJOIN}
    assert not leader.joining.done()
    assert sim.reaches(leader.joining.done, 3)
    assert ids(leader.joined()) == {leader.id}
    assert slow.beat() == UNKNOWN


def test_c1_no_member_gets_an_assignment_before_it_is_committed(sim):
    leader, follower = join_all(ClassicMember(sim), ClassicMember(sim))
    stalled = sim.stall_everywhere(1)
    syncs = [follower.send_sync(), leader.send_sync({leader: b"a", follower: b"b"})]
    assert not sim.reaches(lambda: any(each.done() for each in syncs), 2)
    sim.release(*stalled)
    assert [sim.finish(each).assignment for each in syncs] == [b"b", b"a"]


def test_c1_a_stable_group_does_not_notice_a_new_coordinator(sim, members):
    before = describe_classic(sim)
    sim.offsets.fail_over()
    assert describe_classic(sim) == before
    assert [each.beat() for each in members] == [0, 0]
    assert [each.sync().assignment for each in members] == [b"0", b"1"]


@pytest.mark.parametrize("state", ["PreparingRebalance", "CompletingRebalance"])
def test_c1_a_new_coordinator_goes_on_from_the_last_generation_with_an_assignment(
    sim, members, state
):
    leader, follower = members
    assigned = leader.generation
    leader.begin_join()
    if state == "CompletingRebalance":
        follower.begin_join().joined(), leader.joined()
    assert describe_classic(sim).group_state == state
    sim.offsets.fail_over()
    assert leader.beat() == (0 if leader.generation == assigned else ErrorCode.ILLEGAL_GENERATION)
    form_group(leader, follower)
    assert leader.generation == follower.generation > assigned


def test_c1_an_empty_group_keeps_its_generation_through_a_failover(sim, members):
    assert [each.leave() for each in members] == [0, 0]
    sim.offsets.fail_over()
    assert listed(sim) == [("classic", "Empty")]
    assert ClassicMember(sim).begin_join().joined().generation_id > members[0].generation


def test_c1_a_deposed_coordinator_sends_waiting_members_away(sim, members):
    members[0].begin_join()
    sim.silence(2)
    assert members[0].joined().error_code == ErrorCode.NOT_COORDINATOR


def test_c1_a_follower_that_gave_up_partitions_starts_the_cooperative_second_round(sim, members):
    leader, follower = members
    assert follower.begin_join().joined().generation_id == leader.generation
    assert leader.beat() == 0
    follower.metadata = subscription("orders", owned=b"fewer")
    follower.begin_join()
    assert leader.beat() == REJOIN
    told = {each.member_id: each.metadata for each in leader.begin_join().joined().members}
    assert told[follower.id] == follower.metadata


def test_c1_a_join_fails_the_syncs_that_wait(sim):
    _, follower = join_all(ClassicMember(sim), ClassicMember(sim))
    waiting = follower.send_sync()
    ClassicMember(sim).begin_join()
    assert sim.finish(waiting).error_code == REJOIN


def test_c1_a_joiner_needs_a_protocol_that_all_members_have(sim):
    both = ClassicMember(sim, protocols=("sticky", "range"))
    form_group(both, ClassicMember(sim))
    refused = ClassicMember(sim, protocols=("sticky",)).send_join().joined()
    assert refused.error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    assert (both.beat(), describe_classic(sim).protocol_data) == (0, "range")


def test_c1_a_join_completes_at_once_when_the_only_awaited_member_leaves(members):
    leader, follower = members
    leader.begin_join()
    assert not follower.leave()
    assert leader.sim.reaches(leader.joining.done, 0.1)
    assert ids(leader.joined()) == {leader.id}


def test_c1_a_new_group_waits_for_more_members_as_long_as_the_setting_says(simulate):
    sim = simulate(group_initial_rebalance_delay_ms=5000).place_coordinators()
    first = ClassicMember(sim).begin_join()
    sim.run_for(4)
    second = ClassicMember(sim).begin_join()
    assert not sim.reaches(first.joining.done, 4.5)
    assert sim.reaches(first.joining.done, 2)
    assert (len(first.joined().members), second.joined().generation_id) == (2, 1)


@pytest.mark.parametrize("moved", [False, True])
def test_c2_a_silent_member_is_removed_when_its_session_ends(sim, members, moved):
    leader, silent = members
    if moved:
        sim.offsets.fail_over()
    assert leader.beat_for(SESSION - 2) == {0}
    assert REJOIN in leader.beat_for(3)
    assert silent.beat() == UNKNOWN
    assert ids(leader.begin_join().joined()) == {leader.id}


def test_c2_a_group_empties_although_a_client_never_used_the_id_that_it_was_given(sim):
    form_group(ClassicMember(sim))
    sim.run_for(SESSION / 2)
    assert ClassicMember(sim).send_join().joined().error_code == ErrorCode.MEMBER_ID_REQUIRED
    sim.run_for(SESSION + 1)
    assert listed(sim) == [("classic", "Empty")]


def test_c2_a_leader_that_never_syncs_is_removed_at_the_rebalance_timeout(sim):
    leader, follower = join_all(ClassicMember(sim), ClassicMember(sim))
    waiting = follower.send_sync()
    assert leader.beat_for(REBALANCE - 2) == {0}
    assert sim.finish(waiting, 3).error_code == REJOIN
    assert leader.beat() == UNKNOWN
    assert follower.begin_join().joined().leader == follower.id


@pytest.mark.parametrize("number", [0, 1])
def test_c2_a_static_member_restarts_without_a_rebalance_and_fences_its_past(sim, static, number):
    old, other = static[number], static[1 - number]
    new = ClassicMember(sim, old.instance)
    reply = new.begin_join().joined()
    assert (reply.generation_id, reply.skip_assignment) == (old.generation, number == 0)
    assert new.sync().assignment == b"%d" % number
    sim.offsets.fail_over()
    assert (new.beat(), other.beat(), old.beat()) == (0, 0, ErrorCode.FENCED_INSTANCE_ID)


def test_c2_an_older_static_leader_is_not_asked_to_assign_after_its_restart(sim, static):
    reply = ClassicMember(sim, "a").send_join(version=5).joined()
    assert not reply.error_code and not reply.members
    assert reply.leader != reply.member_id


def test_c2_a_static_member_outlasts_a_rebalance_but_not_its_session(sim, static):
    leader, absent = static
    assert ids(leader.begin_join().joined()) == {leader.id, absent.id}
    assert not leader.sync().error_code
    assert REJOIN in leader.beat_for(REBALANCE + 1)
    assert ids(describe_classic(sim)) == {leader.id}


def test_a_group_has_the_size_and_the_sessions_that_the_settings_allow(simulate):
    sim = simulate(
        group_max_size=1, group_min_session_timeout_ms=8000, group_max_session_timeout_ms=12_000
    ).place_coordinators()
    for session in (7, 13):
        reply = ClassicMember(sim, session=session).send_join().joined()
        assert reply.error_code == ErrorCode.INVALID_SESSION_TIMEOUT
    [member] = form_group(ClassicMember(sim))
    assert ClassicMember(sim).send_join().joined().error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert member.beat() == 0


@pytest.mark.usefixtures("members")
def test_a_classic_group_is_not_found_by_the_newer_description_so_that_java_falls_back(sim):
    assert describe_consumers(sim).error_code == ErrorCode.GROUP_ID_NOT_FOUND
