"""The metadata quorum: three voters, and a broker that observes them."""

import json

import pytest
from msgspec.structs import replace

from floodmark.metadata.names import METADATA_TOPIC
from floodmark.metadata.records import LeaderChanged, PartitionChanged, TopicCreated
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    allocate_producer_ids,
    begin_quorum_epoch,
    delete_topics,
    describe_quorum,
    end_quorum_epoch,
    fetch,
    vote,
)
from floodmark.raft.metadata_log import METADATA_TOPIC_ID
from floodmark.sim.clients import CONTROLLER_PORT
from floodmark.sim.disk import SimulatedDisk
from floodmark.storage.files import write_file
from tests.support.scenario import METADATA_LOG
from tests.support.simulated_files import end_offset_on_disk, log_bytes
from tests.support.traffic import partitions_in
from tests.support.wire_requests import creating, fetching

VOTERS = (7, 8, 9)
FETCH_TIMEOUT = 2
KINDS = ("vote", "begin", "end", "fetch")


@pytest.fixture
def sim(simulate):
    sim = simulate(brokers=(1,), voters=VOTERS)
    sim.run_for(1)
    return sim


def roles(sim):
    """Return the leader, then the followers."""
    return sorted(VOTERS, key=lambda voter: voter != sim.controller())


def epoch_of(sim, node_id):
    return sim.quorum(node_id).state.epoch


def stored_state(sim, node_id):
    return json.loads(sim.files(node_id, METADATA_LOG)["quorum-state.json"])


def about_metadata(module, **fields):
    partition = module.RequestPartitionData(**fields)
    topic = module.RequestTopicData(topic_name=METADATA_TOPIC, partitions=[partition])
    return module.API.request(topics=[topic])


def message(kind, sender, epoch):
    if kind == "vote":
        return vote.API, about_metadata(vote, replica_id=sender, replica_epoch=epoch)
    if kind == "fetch":
        wanted = fetch.FetchPartition(current_leader_epoch=epoch)
        topic = fetch.FetchTopic(topic_id=METADATA_TOPIC_ID, partitions=[wanted])
        return fetch.API, fetching(topic, sender=(sender, -1))
    module = begin_quorum_epoch if kind == "begin" else end_quorum_epoch
    return module.API, about_metadata(module, leader_id=sender, leader_epoch=epoch)


def grants(sim, voter, candidate, epoch, position=(1000, 1000), pre_vote=False):
    request = about_metadata(
        vote,
        replica_id=candidate,
        replica_epoch=epoch,
        last_offset_epoch=position[0],
        last_offset=position[1],
        pre_vote=pre_vote,
    )
    return partitions_in(sim.ask_voter(vote.API, request, voter))[0].vote_granted


def allocate(sim, voter=None):
    """Start an operation whose reply has room for NOT_CONTROLLER."""
    request = allocate_producer_ids.API.request(broker_id=1, broker_epoch=sim.identity(1)[1])
    return sim.send_to_voter(allocate_producer_ids.API, request, voter)


def hold_voter_fetches(sim, *voters):
    return [sim.hold(voter, api=messages.FETCH, requests=True) for voter in voters]


def await_successor(sim, deposed, timeout=30):
    sim.run_until(lambda: sim.controller() not in (None, deposed), timeout)


def await_equal_logs(sim):
    def logs():
        return {log_bytes(each.drive, METADATA_LOG) for each in sim.machines.values()}

    sim.run_for(5)
    assert len(logs()) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_q1_a_higher_epoch_in_any_message_is_adopted(sim, kind):
    leader, other, _ = roles(sim)
    higher = epoch_of(sim, leader) + 5
    sim.isolate(leader)
    sim.ask_voter(*message(kind, other, higher), leader)
    assert stored_state(sim, leader)["epoch"] == higher
    assert sim.controller() is None


@pytest.mark.parametrize("kind", KINDS)
def test_q1_a_lower_epoch_is_fenced_and_told_the_leader(sim, kind):
    leader, follower, other = roles(sim)
    epoch = epoch_of(sim, leader)
    [answer] = partitions_in(sim.ask_voter(*message(kind, other, epoch - 1), follower))
    named = answer.current_leader if kind == "fetch" else answer
    assert answer.error_code == ErrorCode.FENCED_LEADER_EPOCH
    assert (named.leader_id, named.leader_epoch) == (leader, epoch)


def test_q1_q8_a_deposed_controller_drops_what_it_could_not_commit(sim):
    leader = sim.controller()
    isolated = sim.isolate(leader)
    sim.run_for(0.6)
    stranded = allocate(sim)
    assert sim.finish(stranded).error_code == ErrorCode.NOT_CONTROLLER
    assert sim.quorum(leader).log.end_offset > sim.quorum(leader).state.high_watermark
    await_successor(sim, leader)

    sim.release(isolated)
    await_equal_logs(sim)
    assert sim.quorum(leader).view.image.next_producer_id == 0
    assert sim.finish(allocate(sim)).producer_id_start == 0


def test_q2_a_vote_survives_power_loss_as_soon_as_it_is_given(sim):
    first, voter, second = roles(sim)
    epoch = epoch_of(sim, voter) + 1
    sim.isolate(voter)
    sim.machines[voter].drive.longest_sync = 0.1
    assert grants(sim, voter, first, epoch)
    sim.machines[voter].power_off(torn=False)
    sim.machines[voter].start()
    sim.run_for(2)
    assert not grants(sim, voter, second, epoch)
    assert grants(sim, voter, first, epoch)


@pytest.mark.parametrize("api", [vote.API, begin_quorum_epoch.API], ids=["standing", "leading"])
def test_q2_a_candidate_stores_its_state_before_it_tells_anyone(sim, api):
    calls = sim.watch(api)
    epoch = epoch_of(sim, sim.controller())
    for voter in VOTERS:
        sim.machines[voter].drive.longest_sync = 0.1
    # A voter that finds the winner by fetching is sent no announcement.
    hold_voter_fetches(sim, *VOTERS)
    sim.machines[sim.controller()].kill()
    sim.run_until(lambda: calls and not getattr(calls[-1].asked[0], "pre_vote", False))
    sender = int(calls[-1].source.removeprefix("node"))
    sim.machines[sender].power_off(torn=False)

    stored = stored_state(sim, sender)
    assert stored["epoch"] > epoch
    assert stored["voted_for" if api is vote.API else "leader"] == sender


def test_q2_a_restarted_leader_never_resumes_its_epoch(simulate):
    sim = simulate(brokers=(1,))
    epoch = epoch_of(sim, 9)
    sim.machines[9].power_off()
    sim.machines[9].start()
    sim.run_until(sim.controller)
    assert epoch_of(sim, 9) == epoch + 1


def test_q3_a_voter_that_is_cut_off_raises_no_epoch_and_returns_to_its_leader(sim):
    leader, follower, _ = roles(sim)
    epoch, votes = epoch_of(sim, leader), sim.watch(vote.API, follower)
    [deaf] = hold_voter_fetches(sim, follower)
    sim.run_for(FETCH_TIMEOUT - 0.6)
    assert not votes
    sim.run_for(10)
    assert len(votes.answered) > 2
    assert all(call.asked[0].pre_vote for call in votes)
    assert not any(call.told[0].vote_granted for call in votes.answered)

    sim.release(deaf)
    sim.finish(allocate(sim))
    await_equal_logs(sim)
    assert (sim.controller(), epoch_of(sim, follower)) == (leader, epoch)


def test_q3_a_voter_without_a_leader_judges_pre_votes_by_the_log_and_stores_nothing(sim):
    _, voter, candidate = roles(sim)
    epoch, (last_epoch, end) = epoch_of(sim, voter), sim.quorum(voter).metadata_log.position
    assert not grants(sim, voter, candidate, epoch, pre_vote=True)
    sim.isolate(voter)
    sim.run_for(FETCH_TIMEOUT + 0.1)
    before = sim.files(voter)
    assert not grants(sim, voter, candidate, epoch, (last_epoch, end - 1), pre_vote=True)
    assert grants(sim, voter, candidate, epoch, (last_epoch, end), pre_vote=True)
    assert sim.files(voter) == before


def test_q3_q13_a_silent_leader_is_replaced_only_after_the_fetch_timeout(sim):
    leader = sim.controller()
    sim.machines[leader].power_off()
    assert not sim.reaches(sim.controller, FETCH_TIMEOUT - 0.6)
    await_successor(sim, leader)


@pytest.mark.parametrize(
    ("epochs_ahead", "offsets_ahead", "granted"),
    [(0, 0, True), (0, 1, True), (1, -1, True), (0, -1, False), (-1, 100, False)],
)
def test_q4_a_vote_goes_only_to_a_log_at_least_as_complete(
    sim, epochs_ahead, offsets_ahead, granted
):
    _, voter, candidate = roles(sim)
    sim.isolate(voter)
    last_epoch, end = sim.quorum(voter).metadata_log.position
    position = (last_epoch + epochs_ahead, end + offsets_ahead)
    assert grants(sim, voter, candidate, epoch_of(sim, voter) + 2, position) == granted


def test_q4_a_voter_that_knows_the_leader_of_an_epoch_gives_no_vote_in_it(sim):
    leader, voter, candidate = roles(sim)
    epoch = epoch_of(sim, voter) + 1
    sim.isolate(voter)
    sim.ask_voter(*message("begin", leader, epoch), voter)
    assert not grants(sim, voter, candidate, epoch)


def test_q4_a_candidate_that_gets_no_majority_never_leads(sim):
    def refuse(call):
        call.told[0].vote_granted &= call.asked[0].pre_vote

    leader, follower, _ = roles(sim)
    epoch = epoch_of(sim, leader)
    sim.watch(vote.API, rewrite=refuse)
    sim.machines[leader].kill()
    assert not sim.reaches(sim.controller, 3)
    assert epoch_of(sim, follower) > epoch


def test_q5_a_winner_records_its_election_and_announces_it_until_acknowledged(simulate):
    sim = simulate(brokers=(1,), voters=(5, 6, 7, 8, 9))
    leader = sim.controller()
    absent = 5 if leader != 5 else 6
    announcements = sim.watch(begin_quorum_epoch.API, destination=absent)
    mute = [sim.hold(absent, api=api) for api in (messages.FETCH, vote.API, begin_quorum_epoch.API)]
    sim.run_for(0.6)
    allocate(sim)
    sim.run_for(0.1)
    sim.machines[leader].kill()
    sim.run_until(lambda: len(announcements) == 3)
    assert sim.metadata_batches(sim.controller())[-1] == [LeaderChanged(sim.controller())]

    sim.release(*mute)
    sim.run_for(0.1)
    count = len(announcements)
    assert not sim.reaches(lambda: len(announcements) > count, 10)


def test_q5_q8_q10_nothing_is_committed_answered_or_applied_before_a_majority_holds_it(sim):
    leader, *followers = roles(sim)
    held = hold_voter_fetches(sim, *followers)
    created, refused = (sim.send_to_voter(messages.CREATE_TOPICS, creating("t")) for _ in "12")
    sim.run_for(1)
    assert sim.quorum(1).log.end_offset == sim.quorum(leader).log.end_offset
    assert not sim.quorum(1).view.image.topics
    assert not created.done() and not refused.done()

    sim.release(held[0])
    # Well within the time for which the observer's fetch would stay parked.
    sim.run_until(lambda: sim.quorum(1).view.image.topics, timeout=0.05)
    errors = {sim.finish(each).topics[0].error_code for each in (created, refused)}
    assert errors == {ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS}


def test_q5_records_of_an_earlier_epoch_commit_only_with_the_leader_change(sim):
    leader, *followers = roles(sim)
    committed, held = sim.image.end_offset, []
    end = committed + 1

    def unconfirmed():
        return [each for each in followers if sim.quorum(each).log.end_offset == end]

    allocate(sim)
    # Each follower gets the record, but the leader never hears that it did.
    while followers:
        sim.run_until(unconfirmed)
        held += hold_voter_fetches(sim, *unconfirmed())
        followers = [each for each in followers if each not in unconfirmed()]

    def withhold_records(call):
        for answer in call.told:
            answer.records = b""

    sim.machines[leader].kill()
    fetches = sim.watch(messages.FETCH, port=CONTROLLER_PORT, rewrite=withhold_records)
    sim.release(*held)
    await_successor(sim, leader)
    early = allocate(sim)
    sim.run_for(0.1)
    served = [call for call in fetches.answered if not call.told[0].error_code]
    assert any(call.source != "node1" and call.asked[0].fetch_offset == end for call in served)
    assert sim.image.end_offset == committed
    assert not early.done()
    assert sim.quorum(sim.controller()).log.end_offset == end + 1


def test_q6_a_follower_has_synced_whatever_its_fetch_claims(sim):
    leader, follower, _ = roles(sim)
    machine, end = sim.machines[follower], sim.quorum(leader).log.end_offset
    machine.drive.longest_sync = 0.3
    fetches = sim.watch(messages.FETCH, follower)
    allocate(sim)
    sim.run_until(lambda: fetches and fetches[-1].asked[0].fetch_offset > end)
    machine.power_off(torn=False)
    assert end_offset_on_disk(machine.drive, METADATA_LOG) == end + 1


def test_q6_a_leader_counts_only_what_it_has_synced(sim):
    leader, _, absent = roles(sim)
    sim.machines[absent].kill()
    machine = sim.machines[leader]
    machine.drive.longest_sync = 1
    assert not sim.finish(allocate(sim)).error_code
    machine.power_off(torn=False)
    assert end_offset_on_disk(machine.drive, METADATA_LOG) == sim.image.end_offset


def test_q7_a_leader_resigns_only_when_most_voters_stop_fetching(sim):
    leader, first, second = roles(sim)
    sim.machines[first].power_off()
    assert not sim.reaches(lambda: sim.controller() != leader, 10)
    sim.machines[second].power_off()
    assert not sim.reaches(lambda: sim.controller() != leader, 1.5 * FETCH_TIMEOUT - 0.6)
    sim.run_until(lambda: sim.controller() is None, timeout=1.2)


def test_q7_a_stopping_leader_tells_the_other_voters(sim):
    leader, *followers = roles(sim)
    farewells = sim.watch(end_quorum_epoch.API, leader)
    sim.stop(leader)
    assert {call.destination for call in farewells.answered} == {f"node{n}" for n in followers}


def test_q8_an_operation_is_one_batch(sim):
    sim.ask(messages.CREATE_TOPICS, creating("orders", partitions=3))
    last = sim.metadata_batches(sim.controller())[-1]
    assert [type(record) for record in last] == [TopicCreated, *[PartitionChanged] * 3]


def test_q8_a_follower_answers_not_controller(sim):
    assert sim.finish(allocate(sim, roles(sim)[1])).error_code == ErrorCode.NOT_CONTROLLER


def test_q10_a_broker_is_listed_as_an_observer_and_never_stands(sim):
    request = about_metadata(describe_quorum)
    [described] = partitions_in(sim.ask(describe_quorum.API, request))
    assert [each.replica_id for each in described.current_voters] == list(VOTERS)
    assert [each.replica_id for each in described.observers] == [1]
    assert (described.leader_id, described.high_watermark) == (
        sim.controller(),
        sim.image.end_offset,
    )

    votes = sim.watch(vote.API, 1)
    for voter in roles(sim)[:2]:
        sim.machines[voter].kill()
    assert not sim.reaches(lambda: votes or sim.controller(), 6)


def test_q10_a_restarted_broker_resumes_from_its_own_copy(sim):
    end = sim.quorum(1).log.end_offset
    sim.machines[1].kill()
    fetches = sim.watch(messages.FETCH, 1, port=CONTROLLER_PORT)
    sim.restart(1)
    assert min(call.asked[0].fetch_offset for call in fetches) == end > 0


def test_q11_a_broker_acts_on_the_merged_image_and_may_miss_what_lay_between(sim):
    late = sim.hold_metadata(1)
    sim.ask_voter(messages.CREATE_TOPICS, creating("orders", partitions=2))
    gone = delete_topics.DeleteTopicsRequest(topics=[delete_topics.DeleteTopicState(name="orders")])
    sim.ask_voter(delete_topics.API, gone)
    request = creating("orders", settings={"segment.bytes": "2048"})
    [created] = sim.ask_voter(messages.CREATE_TOPICS, request).topics

    sim.release(late)
    sim.run_until(lambda: sim.machines[1].replicas)
    [(key, replica)] = sim.machines[1].replicas.items()
    assert (key, replica.log.config.segment_bytes) == ((created.topic_id, 0), 2048)


def test_q12_a_new_cluster_awaits_every_voter_and_then_needs_no_format_step(simulate):
    sim = simulate(brokers=(1,), voters=VOTERS, started=False)
    for node_id in (1, 7, 8):
        sim.machines[node_id].start()
    assert not sim.reaches(sim.controller, 6)
    assert sim.said("until voters [9] answer")
    assert stored_state(sim, 7)["joining"]

    sim.restart(9)
    sim.run_until(lambda: all(machine.ready for machine in sim.machines.values()))
    assert sim.image.cluster_id
    assert not any(stored_state(sim, voter)["joining"] for voter in VOTERS)


def test_q12_a_voter_with_a_new_disk_neither_votes_nor_counts_until_all_have_answered(sim):
    leader, replaced, absent = roles(sim)
    sim.machines[absent].kill()
    sim.machines[replaced].wipe()
    votes = sim.watch(vote.API, replaced)
    sim.machines[replaced].start()
    waiting = allocate(sim)
    sim.run_until(lambda: sim.quorum(leader).log.end_offset > sim.image.end_offset)
    sim.run_for(1)
    assert sim.quorum(replaced).log.end_offset == sim.quorum(leader).log.end_offset
    assert sim.finish(waiting).error_code == ErrorCode.NOT_CONTROLLER

    # Its log is no longer empty, so only the mark can keep it out after this.
    sim.machines[replaced].power_off(torn=False)
    sim.machines[replaced].start()
    assert not sim.reaches(lambda: votes or sim.controller(), 5)

    sim.restart(absent)
    sim.run_until(lambda: sim.machines[replaced].ready)
    sim.machines[absent].kill()
    sim.run_until(sim.controller)
    assert not sim.finish(allocate(sim)).error_code


@pytest.mark.parametrize("allowed", [False, True])
def test_q12_losing_most_disks_needs_the_operators_setting(simulate, allowed):
    sim = simulate((1,), VOTERS, controller_quorum_unclean_recovery_enable=allowed)
    sim.run_for(1)
    *lost, survivor = roles(sim)
    for voter in lost:
        sim.machines[voter].wipe()
        sim.machines[voter].start()
    assert sim.reaches(lambda: all(sim.machines[each].ready for each in lost), 8) == allowed
    assert sim.controller() == (survivor if allowed else None)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_q13_a_leader_known_to_be_gone_is_replaced_without_any_timeout(sim, ending):
    leader = sim.controller()
    getattr(sim.machines[leader], ending)()
    await_successor(sim, leader, timeout=0.5)
    sim.run_until(lambda: sim.quorum(1).state.leader == sim.controller(), timeout=0.3)


def test_q13_a_leader_that_restarted_disowns_its_epoch_and_is_not_waited_for(sim):
    leader = sim.controller()
    epoch = epoch_of(sim, leader)
    isolated = sim.isolate(leader)
    sim.machines[leader].kill()
    sim.machines[leader].start()
    sim.run_for(0.1)
    [answer] = partitions_in(sim.ask_voter(*message("fetch", 1, epoch), leader))
    assert answer.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert answer.current_leader.leader_id == -1

    sim.release(isolated)
    sim.run_until(sim.controller, timeout=0.5)


def test_q13_the_first_election_waits_for_no_timeout(simulate):
    sim = simulate(brokers=(1,), voters=VOTERS, controller_quorum_election_timeout_ms=60_000)
    assert sim.now < 1


@pytest.mark.parametrize("kind", [*KINDS, "epoch"])
def test_q14_requests_from_another_cluster_change_nothing(sim, kind):
    leader, other, _ = roles(sim)
    api, request = private.VOTER_EPOCH, private.VoterEpochRequest()
    if kind != "epoch":
        api, request = message(kind, other, 100)
    reply = sim.ask_voter(api, replace(request, cluster_id="another"))
    assert reply.error_code == ErrorCode.INCONSISTENT_CLUSTER_ID
    assert sim.controller() == leader


def test_q14_a_broker_stamps_its_directory_before_it_registers(simulate):
    sim = simulate(brokers=(1,), voters=VOTERS, started=False)
    registrations = sim.watch(messages.BROKER_REGISTRATION)
    for machine in sim.machines.values():
        machine.start()
    sim.run_until(lambda: registrations)
    sim.machines[1].power_off(torn=False)
    stamp = json.loads(sim.files(1)["floodmark.json"])
    assert (stamp["cluster_id"], stamp["node_id"]) == (sim.image.cluster_id, 1)
    assert stamp["voters"] == list(VOTERS)


def test_q14_a_broker_of_another_cluster_stops_with_nothing_touched(sim):
    sim.create_partition(replicas=(1,)).commit(b"precious")
    sim.stop(1)
    machine = sim.machines[1]
    stamp = json.loads(sim.files(1)["floodmark.json"]) | {"cluster_id": "another"}
    write_file(SimulatedDisk(machine.drive), "/data/floodmark.json", json.dumps(stamp).encode())
    before = sim.files(1)

    machine.start()
    sim.run_until(lambda: machine.failure)
    assert "belongs to cluster another" in str(machine.failure)
    assert sim.files(1) == before
