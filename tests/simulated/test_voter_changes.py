"""Adding and removing voters (Q16-Q18)."""

from dataclasses import replace

import pytest

from floodmark.metadata import records
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.sim import liveness, requests
from floodmark.sim.clients import CONTROLLER_PORT
from tests.support.operating import configure

NOT_YET = ErrorCode.REQUEST_TIMED_OUT


def add(sim, node_id):
    return sim.ask(messages.ADD_RAFT_VOTER, requests.new_voter(node_id)).error_code


def removal(node_id, **fields):
    return messages.REMOVE_RAFT_VOTER.request(cluster_id=None, voter_id=node_id, **fields)


def remove(sim, node_id, **fields):
    sim.run_for(0.1)
    return sim.ask(messages.REMOVE_RAFT_VOTER, removal(node_id, **fields)).error_code


def voters(sim):
    return sorted(each.node_id for each in sim.image.voters)


def followers(sim):
    return [each for each in voters(sim) if each != sim.controller()]


def test_q16_one_voter_becomes_three_and_then_is_not_needed(simulate):
    sim = simulate(spares=(7, 8))
    orders = sim.create_partition()
    assert [add(sim, 7), add(sim, 8), add(sim, 8)] == [0, 0, ErrorCode.DUPLICATE_VOTER]
    sim.machines[9].kill()
    assert (remove(sim, 9), remove(sim, 9)) == (0, ErrorCode.VOTER_NOT_FOUND)
    # The broker's settings know only the voter that is gone.
    sim.stop(1), sim.restart(1)
    assert (voters(sim), orders.commit(b"x")) == ([7, 8], 0)


def test_q16_a_leader_hands_over_to_be_removed_and_the_last_voter_stays(simulate):
    sim = simulate(spares=(7,))
    assert (add(sim, 7), remove(sim, 9)) == (0, 0)
    assert (voters(sim), sim.controller()) == ([7], 7)
    assert remove(sim, 7) == ErrorCode.VOTER_NOT_FOUND
    liveness.await_recovery(sim)


def test_q16_a_change_that_would_stop_the_quorum_is_refused(simulate):
    sim = simulate(voters=(7, 8, 9), spares=(6,))
    dead, living = followers(sim)
    sim.machines[dead].kill(), sim.machines[6].kill()
    sim.run_for(3)
    assert (remove(sim, living), add(sim, 6)) == (NOT_YET, NOT_YET)
    assert (remove(sim, dead), len(voters(sim))) == (0, 2)


def test_q16_a_change_is_undone_with_the_log_that_held_it(simulate):
    sim = simulate(voters=(7, 8, 9))
    sim.run_for(0.5)
    leader, leaving = sim.controller(), followers(sim)[0]
    isolated = sim.isolate(leader)
    sim.send_to_voter(messages.REMOVE_RAFT_VOTER, removal(leaving))
    sim.run_until(lambda: leaving not in sim.quorum(leader).state.voters)
    sim.machines[leader].kill(), sim.machines[leader].start()
    sim.run_until(lambda: sim.controller() not in (None, leader))
    assert leaving not in sim.quorum(leader).state.voters
    sim.lose(isolated)
    liveness.await_recovery(sim)
    assert sorted(sim.quorum(leader).state.voters) == voters(sim) == [7, 8, 9]


def test_q16_a_voter_that_is_being_removed_can_still_help_to_elect(simulate):
    sim = simulate(voters=(6, 7, 8, 9))
    sim.run_for(0.5)
    leader, (leaving, *staying) = sim.controller(), followers(sim)
    held = [sim.hold_metadata(each) for each in staying]
    sim.send_to_voter(messages.REMOVE_RAFT_VOTER, removal(leaving))
    sim.run_for(0.3)
    sim.machines[leader].kill()
    for rule in held:
        sim.lose(rule)
    assert sim.reaches(sim.controller, 10)


def test_q16_voters_change_only_after_an_upgrade(simulate, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("floodmark.controller.controller.METADATA_VERSIONS", range(1, 2))
        sim = simulate(spares=(7,))
    assert (add(sim, 7), voters(sim)) == (ErrorCode.UNSUPPORTED_VERSION, [])
    assert (
        configure(sim, sim.create_partition().name, preallocate=True)
        == ErrorCode.UNSUPPORTED_VERSION
    )
    wanted = messages.update_features.FeatureUpdateKey(
        feature=records.METADATA_VERSION_FEATURE, max_version_level=2
    )
    assert not sim.ask(
        messages.UPDATE_FEATURES, messages.UPDATE_FEATURES.request(feature_updates=[wanted])
    ).error_code
    assert (add(sim, 7), voters(sim)) == (0, [7, 9])


def test_q17_bootstrap_servers_found_a_cluster_only_together(simulate):
    sim = simulate(voters=(7, 8, 9), lists_voters=False, started=False)
    for node_id in (1, 2, 3, 7, 8):
        sim.machines[node_id].start()
    assert not sim.reaches(sim.controller, 10)
    sim.machines[9].start()
    liveness.await_recovery(sim)
    assert voters(sim) == [7, 8, 9]


def test_q17_a_founder_that_lost_its_disk_starts_no_second_cluster(simulate):
    sim = simulate(spares=(7, 8), lists_voters=False)
    assert (add(sim, 7), add(sim, 8)) == (0, 0)
    machine, cluster_id = sim.machines[9], sim.image.cluster_id
    seeds = tuple(each.address for each in sim.image.voters)
    machine.config = replace(machine.config, controller_quorum_bootstrap_servers=seeds)
    machine.wipe()
    sim.restart(9)
    assert sim.quorum(9).identity.cluster_id == cluster_id and sim.quorum(9).state.is_active_voter


def test_q17_a_voter_that_was_away_finds_a_leader_that_it_never_knew(simulate):
    sim = simulate(voters=(7, 8, 9), spares=(4, 5, 6))
    sim.stop(9)
    for change, node_id in ((add, 4), (add, 5), (remove, 7), (add, 6), (remove, 8)):
        sim.run_for(0.5)
        assert not change(sim, node_id)
    sim.stop(7), sim.stop(8)
    sim.restart(9)
    sim.run_until(lambda: sorted(sim.quorum(9).state.voters) == [4, 5, 6, 9])


@pytest.mark.parametrize("wipes", [1, 2])
def test_q18_an_added_voter_counts_again_with_a_new_disk(simulate, wipes):
    sim = simulate(spares=(7, 8))
    assert (add(sim, 7), add(sim, 8)) == (0, 0)
    for _ in range(wipes):
        before = sim.image.voters
        sim.machines[7].wipe()
        sim.restart(7)
        liveness.await_recovery(sim)
        assert sim.image.voters != before
    sim.machines[9].kill()
    assert not configure(sim, log_retention_ms=10**9)


def test_q17_an_empty_node_catches_up_through_changes_that_lack_the_leader(simulate, monkeypatch):
    sim = simulate(voters=(7, 8, 9))
    for change, node_id in ((remove, 9), (add, 9), (remove, 7), (remove, 8)):
        for step in range(20):
            assert not configure(sim, log_retention_ms=10**9 + step)
        assert not change(sim, node_id)
    monkeypatch.setattr("floodmark.raft.service.FETCH_BYTES", 1)
    sim.machines[3].wipe()
    sim.restart(3)
    assert list(sim.quorum(3).state.voters) == [9]


@pytest.mark.parametrize("allowed", [False, True])
def test_q18_most_added_voters_disks_can_be_lost_with_the_operators_setting(simulate, allowed):
    sim = simulate(spares=(7, 8), controller_quorum_unclean_recovery_enable=allowed)
    assert (add(sim, 7), add(sim, 8)) == (0, 0)
    before = {each.directory_id for each in sim.image.voters if not each.is_founder}
    for voter in (7, 8):
        sim.machines[voter].wipe()
    sim.run_until(lambda: sim.controller() is None)
    for voter in (7, 8):
        sim.machines[voter].start()

    def has_new_disks():
        listed = {each.directory_id for each in sim.quorum(9).state.voters.values()}
        return sim.controller() and not before & listed

    assert bool(sim.reaches(has_new_disks, 15)) == allowed


def test_q18_an_old_host_of_a_voters_id_does_not_count(simulate):
    sim = simulate(spares=(7,))
    assert not add(sim, 7)
    assert remove(sim, 7, voter_directory_id=bytes(range(16))) == ErrorCode.VOTER_NOT_FOUND
    sim.machines[7].kill()
    leader = sim.quorum(9)
    committed = leader.state.high_watermark
    sim.send(1, messages.CREATE_TOPICS, requests.new_topic("orders", 1))
    sim.run_until(lambda: leader.log.flushed_offset > committed)

    def acknowledge(directory_id):
        wanted = messages.fetch.FetchPartition(
            current_leader_epoch=leader.state.epoch,
            fetch_offset=leader.log.end_offset,
            last_fetched_epoch=leader.state.epoch,
            replica_directory_id=directory_id,
        )
        request = messages.FETCH.request(
            replica_state=messages.fetch.ReplicaState(replica_id=7, replica_epoch=0),
            topics=[messages.fetch.FetchTopic(partitions=[wanted])],
        )
        sim.finish(sim.call(sim.connect(9, CONTROLLER_PORT), messages.FETCH, request))
        return leader.state.high_watermark > committed

    assert not acknowledge(bytes(range(16)))
    assert acknowledge(leader.state.voters[7].directory_id)
