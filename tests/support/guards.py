"""Removes one guard at a time from the production code, which has no switch for that."""

from unittest.mock import patch

from msgspec import json
from msgspec.structs import replace

from floodmark.controller import brokers, isr, partitions, unclean_recovery
from floodmark.node.broker import BrokerRole
from floodmark.protocol.errors import ErrorCode
from floodmark.raft import state_store
from floodmark.raft.fetcher import QuorumFetcher
from floodmark.raft.state import NO_VOTER, ElectionState
from floodmark.replication import alter_partition
from floodmark.replication.fetch_operation import FetchOperation
from floodmark.replication.fetcher import Fetcher
from floodmark.replication.leadership import Leadership
from floodmark.replication.repair import Repairs
from floodmark.replication.replica import Replica
from floodmark.storage.files import write_file

GUARDS = {}
"""By name, a function that returns a context in which the guard is gone."""


def removes(guard, owner, name):
    """Register a replacement. It is handed the original first."""

    def register(replacement):
        original = getattr(owner, name)
        GUARDS[guard] = lambda: patch.object(
            owner, name, lambda *args, **options: replacement(original, *args, **options)
        )

    return register


@removes("G1", state_store, "replace_file")
async def votes_are_not_synced(original, disk, path, content, **options):
    state = json.decode(content, type=ElectionState)
    if state.voted_for == NO_VOTER or state.leader != NO_VOTER:
        await original(disk, path, content, **options)
    else:
        write_file(disk, f"{path}.tmp", content)
        await disk.sync([f"{path}.tmp"])
        disk.rename(f"{path}.tmp", path)


@removes("G2", QuorumFetcher, "_sync_log")
async def voters_fetch_on_before_they_have_synced(original, following):
    # Only the wait is gone: the log still reaches the disk, a little later.

    async def later():
        await following._state.changed.until(lambda: False, 0.5)
        await original(following)

    if following._log.flushed_offset < following._log.end_offset:
        following._tasks.start(later())


@removes("G3", BrokerRole, "_run")
async def brokers_serve_before_their_registration(_, broker):
    node, image = broker._node, broker._node.view.image
    await node.quorum.state.changed.until(lambda: image.cluster_id and node.directory.cluster_id)
    broker._epoch = await broker.store.recover(node.config.topic_defaults)
    replicas = broker.replicas = broker._make_replicas(-1)
    if node.config.node_id in image.brokers:
        broker.open(replicas)
    broker._epoch = await broker._lifecycle.register(broker.incarnation, broker._epoch)
    object.__setattr__(replicas.host, "broker_epoch", broker._epoch)
    replicas.host.submit_proposal.__self__.broker_epoch = broker._epoch
    broker._tasks.start(broker._open_when_unfenced(replicas))
    await broker._lifecycle.send_heartbeats(replicas)
    broker.abort()
    broker._on_superseded()


@removes("G4", brokers, "revoke_eligibility")
def unclean_brokers_stay_eligible(*_):
    return []


@removes("G5", Replica, "resign")
def parked_writes_outlast_the_leadership(_, replica):
    replica.leadership = None


@removes("G6", Replica, "check_epoch")
def fetches_of_any_leader_epoch_count(*_):
    return ErrorCode.NONE


@removes("G7", FetchOperation, "_examine")
def diverging_fetches_count(original, reading, entry, arriving):
    found = original(reading, entry, arriving)
    if found[1].diverging_epoch is not None and arriving and entry.session.replica_id >= 0:
        replica = reading._manager.replicas[entry.topic, entry.wanted.partition]
        follower = replica.leadership.followers[entry.session.replica_id]
        replica.note_fetch(follower, entry.wanted.fetch_offset, entry.session.used_at)
    return found


@removes("G8", Leadership, "next_high_watermark")
def the_high_watermark_moves_under_the_minimum(original, leadership, *arguments):
    minimum, leadership.min_isr = leadership.min_isr, 1
    point = original(leadership, *arguments)
    leadership.min_isr = minimum
    return point


@removes("G9", Leadership, "propose")
def additions_count_only_once_confirmed(original, leadership, *arguments):
    original(leadership, *arguments)
    leadership.maximal_isr = leadership.partition.isr


@removes("G10", Leadership, "propose")
def removals_count_at_once(original, leadership, members, own_epoch):
    original(leadership, members, own_epoch)
    leadership.maximal_isr = tuple(members)


@removes("G11", Leadership, "may_join")
def reaching_the_high_watermark_is_enough(_, __, follower, high_watermark):
    return follower.position >= high_watermark


@removes("G12", isr, "check_epochs")
def proposals_of_older_partition_epochs_pass(original, *arguments):
    error = original(*arguments)
    return ErrorCode.NONE if error == ErrorCode.INVALID_UPDATE_VERSION else error


@removes("G13", isr, "members_are_eligible")
def members_of_any_broker_epoch_pass(original, image, members):
    return original(image, [replace(each, broker_epoch=isr.UNCHECKED_EPOCH) for each in members])


@removes("G14", alter_partition, "handle_reply")
def any_refusal_rolls_back(original, replica, answer):
    if answer is not None and answer.error_code in alter_partition.NOT_RETRIABLE:
        answer = replace(answer, error_code=ErrorCode.INELIGIBLE_REPLICA)
    return original(replica, answer)


@removes("G15", partitions, "update_eligible")
def eligible_replicas_stay_beside_a_sufficient_isr(original, partition, *arguments):
    kept = partitions.without(partition.elr, *partition.isr)
    updated = original(partition, *arguments)
    return updated if updated.elr else replace(updated, elr=kept)


@removes("G16", unclean_recovery, "recover")
def the_first_report_wins(original, *arguments):
    def whoever_reported(partition, strategy, reports):
        awaited = () if partition.elr else partition.last_known_elr or partition.replicas
        return [each for each in awaited if each in reports] or strict(partition, strategy, reports)

    strict = unclean_recovery.candidates
    with patch.multiple(unclean_recovery, candidates=whoever_reported, REPORT_TIMEOUT=0):
        return original(*arguments)


@removes("G17", Replica, "apply")
def a_leader_elected_again_keeps_its_followers_positions(original, replica, partition):
    before = replica.leadership
    original(replica, partition)
    if before is not None and replica.leadership not in (None, before):
        for member in (
            replica.leadership.followers.keys() & before.followers.keys() & {*partition.isr}
        ):
            replica.leadership.followers[member].position = before.followers[member].position
        replica.advance_high_watermark()


@removes("G18", partitions, "complete_reassignment")
def moves_complete_with_any_isr(original, partition, _):
    return original(partition, 1)


@removes("G19", Leadership, "next_high_watermark")
def the_leader_counts_what_it_has_not_synced(original, leadership, _, is_about_to_join):
    replica = is_about_to_join.__self__
    return original(leadership, replica.log.end_offset, is_about_to_join)


@removes("G20", Fetcher, "_hold_until_synced")
def followers_fetch_on_before_they_have_synced(*_):
    pass


@removes("G21", FetchOperation, "_check")
def readers_get_what_the_disk_holds(*_):
    return 0


@removes("G22", Repairs, "_become_ineligible")
async def a_damaged_follower_cuts_while_it_can_be_elected(*_):
    return True
