"""A voter's answers to the quorum's requests.

No vote or epoch is shown before it is on disk, so a restart cannot take it back. The
leader counts a fetcher's offset only after checking that the fetcher's log is a prefix of its own
(Q1, Q2, Q6).
"""

from collections.abc import Mapping
from typing import Any

from floodmark.metadata import records
from floodmark.metadata.names import METADATA_TOPIC
from floodmark.network.request_context import CloseConnection, RequestContext
from floodmark.network.routes import Route, route
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    begin_quorum_epoch,
    describe_quorum,
    end_quorum_epoch,
    fetch,
    fetch_snapshot,
    vote,
)
from floodmark.protocol.schema import ZERO_ID
from floodmark.raft.fetcher import FETCH_BYTES
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.metadata_log import METADATA_TOPIC_ID, MetadataLog
from floodmark.raft.snapshot_transfer import read_chunk
from floodmark.raft.state import NO_VOTER, LeaderState, Progress, QuorumState, Standing, is_voter
from floodmark.raft.state_store import StateStore
from floodmark.raft.voters import Voters
from floodmark.runtime.world import Address, Clock
from floodmark.storage.verification import read_verified

OBSERVER_MEMORY = 300.0
FOREIGN = ErrorCode.INCONSISTENT_CLUSTER_ID


def _only_partition(request: Any) -> Any:
    if len(request.topics) != 1 or len(request.topics[0].partitions) != 1:
        raise CloseConnection
    return request.topics[0].partitions[0]


class QuorumService:
    """Each reply is built first and sent once the state behind it is stored (Q2)."""

    def __init__(
        self,
        state: QuorumState,
        store: StateStore,
        metadata_log: MetadataLog,
        voters: Voters,
        identity: ClusterIdentity,
        clock: Clock,
    ) -> None:
        self._state = state
        self._store = store
        self._metadata_log = metadata_log
        self._log = metadata_log.log
        self._voters = voters
        self._identity = identity
        self._clock = clock

    def routes(self) -> list[Route]:
        return [
            route(fetch.API, self._fetch),
            route(fetch_snapshot.API, self._fetch_snapshot),
            route(vote.API, self._vote),
            route(begin_quorum_epoch.API, self._begin_epoch),
            route(end_quorum_epoch.API, self._end_epoch),
            route(describe_quorum.API, self._describe),
            route(private.VOTER_EPOCH, self._voter_epoch),
        ]

    def _admit(self, sender: int, epoch: int, leader: int, *, was_added: bool = False) -> ErrorCode:
        # Once the voters can change, this node's log may simply not know of the sender.
        is_fixed = self._state.voters and not (self._voters.are_in_the_log or was_added)
        if sender == self._state.node_id or (is_fixed and sender not in self._state.voters):
            return ErrorCode.INCONSISTENT_VOTER_SET
        self._state.observe(epoch, leader, self._clock.now())
        return ErrorCode.FENCED_LEADER_EPOCH if epoch < self._state.epoch else ErrorCode.NONE

    async def _epoch_fields(self, error: ErrorCode) -> dict[str, Any]:
        """The fields that every reply has: Q1 wants it to name the epoch and its leader."""
        state = self._state
        fields = {"error_code": error, "leader_id": state.leader, "leader_epoch": state.epoch}
        await self._store.stored()
        return fields

    async def _vote(self, request: vote.VoteRequest, _: RequestContext) -> vote.VoteResponse:
        if self._identity.is_foreign(request.cluster_id):
            return vote.VoteResponse(error_code=FOREIGN)
        asked: vote.RequestPartitionData = _only_partition(request)
        was_added, listed = asked.replica_directory_id != ZERO_ID, asked.voter_directory_id
        error = self._admit(asked.replica_id, asked.replica_epoch, NO_VOTER, was_added=was_added)
        if request.voter_id not in (NO_VOTER, self._state.node_id):
            # Two entries of someone's voter list lead here, and one node must not count twice.
            error = ErrorCode.INCONSISTENT_VOTER_SET
        candidate, own = (asked.last_offset_epoch, asked.last_offset), self._metadata_log.position
        granted = not error and (
            self._state.grants_pre_vote(candidate, own, listed)
            if asked.pre_vote
            else self._state.vote(asked.replica_id, candidate, own, listed, self._clock.now())
        )
        answer = vote.ResponsePartitionData(vote_granted=granted, **await self._epoch_fields(error))
        topic = vote.ResponseTopicData(topic_name=METADATA_TOPIC, partitions=[answer])
        return vote.VoteResponse(topics=[topic])

    async def _begin_epoch(
        self, request: begin_quorum_epoch.BeginQuorumEpochRequest, _: RequestContext
    ) -> begin_quorum_epoch.BeginQuorumEpochResponse:
        if self._identity.is_foreign(request.cluster_id):
            return begin_quorum_epoch.BeginQuorumEpochResponse(error_code=FOREIGN)
        begun = _only_partition(request)
        error = self._admit(begun.leader_id, begun.leader_epoch, begun.leader_id)
        for each in request.leader_endpoints[:1]:
            if not error and self._voters.address_of(begun.leader_id) is None:
                leader = records.Voter(begun.leader_id, Address(each.host, each.port))
                self._voters.note_leader(begun.leader_epoch, leader)
        answer = begin_quorum_epoch.ResponsePartitionData(**await self._epoch_fields(error))
        topic = begin_quorum_epoch.ResponseTopicData(topic_name=METADATA_TOPIC, partitions=[answer])
        return begin_quorum_epoch.BeginQuorumEpochResponse(topics=[topic])

    async def _end_epoch(
        self, request: end_quorum_epoch.EndQuorumEpochRequest, _: RequestContext
    ) -> end_quorum_epoch.EndQuorumEpochResponse:
        if self._identity.is_foreign(request.cluster_id):
            return end_quorum_epoch.EndQuorumEpochResponse(error_code=FOREIGN)
        ended = _only_partition(request)
        error = self._admit(ended.leader_id, ended.leader_epoch, ended.leader_id)
        if not error:
            self._state.lose_leader(self._clock.now())
        answer = end_quorum_epoch.ResponsePartitionData(**await self._epoch_fields(error))
        topic = end_quorum_epoch.ResponseTopicData(topic_name=METADATA_TOPIC, partitions=[answer])
        return end_quorum_epoch.EndQuorumEpochResponse(topics=[topic])

    async def _voter_epoch(
        self, request: private.VoterEpochRequest, _: RequestContext
    ) -> private.VoterEpochResponse:
        if self._identity.is_foreign(request.cluster_id):
            return private.VoterEpochResponse(error_code=FOREIGN)
        state = self._state
        response = private.VoterEpochResponse(
            epoch=state.epoch,
            newest_metadata_version=records.METADATA_VERSIONS[-1],
            node_id=state.node_id,
            directory_id=state.durable.directory_id,
        )
        is_led = state.leader_state is not None or state.heard_from_leader
        if is_led and (address := self._voters.address_of(state.leader)):
            response.leader = private.Leader(
                node_id=state.leader,
                directory_id=self._voters.known()[state.leader].directory_id,
                host=address.host,
                port=address.port,
            )
        await self._store.stored()
        return response

    async def _fetch(self, request: fetch.FetchRequest, _: RequestContext) -> fetch.FetchResponse:
        state = self._state
        sender = request.replica_state
        if self._identity.is_foreign(request.cluster_id):
            return fetch.FetchResponse(error_code=FOREIGN)
        if sender is None:
            return fetch.FetchResponse(error_code=ErrorCode.INVALID_REQUEST)
        if (
            request.cluster_id
            and not self._identity.cluster_id
            and sender.replica_id not in state.voters
        ):
            # Until we know our own cluster, we cannot tell whether this broker is of another.
            return fetch.FetchResponse(error_code=ErrorCode.UNKNOWN_LEADER_EPOCH)

        wanted: fetch.FetchPartition = _only_partition(request)
        state.observe(wanted.current_leader_epoch, NO_VOTER, self._clock.now())
        answer = fetch.PartitionData(high_watermark=-1)
        leader_state = state.leader_state
        if leader_state is not None and wanted.current_leader_epoch == state.epoch:
            await self._serve(leader_state, sender, wanted, request.max_wait_ms / 1000, answer)
        if wanted.current_leader_epoch < state.epoch:
            answer.error_code = ErrorCode.FENCED_LEADER_EPOCH
        elif state.leader_state is None:
            answer.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        answer.current_leader = fetch.LeaderIdAndEpoch(
            leader_id=state.leader, leader_epoch=state.epoch
        )
        await self._store.stored()
        topic = fetch.FetchableTopicResponse(topic_id=METADATA_TOPIC_ID, partitions=[answer])
        return fetch.FetchResponse(responses=[topic])

    async def _fetch_snapshot(
        self, request: fetch_snapshot.FetchSnapshotRequest, _: RequestContext
    ) -> fetch_snapshot.FetchSnapshotResponse:
        if self._identity.is_foreign(request.cluster_id):
            return fetch_snapshot.FetchSnapshotResponse(error_code=FOREIGN)
        answer = read_chunk(
            self._metadata_log.snapshots, _only_partition(request), request.max_bytes
        )
        topic = fetch_snapshot.ResponseTopicSnapshot(name=METADATA_TOPIC, partitions=[answer])
        return fetch_snapshot.FetchSnapshotResponse(topics=[topic])

    async def _serve(
        self,
        leader_state: LeaderState,
        sender: fetch.ReplicaState,
        wanted: fetch.FetchPartition,
        wait: float,
        answer: fetch.PartitionData,
    ) -> None:
        state, log = self._state, self._log
        offset = wanted.fetch_offset
        # Without the fetcher's last epoch in the table, its log could not be checked.
        unverifiable = log.start_offset > 0 and log.epochs.predates(wanted.last_fetched_epoch)
        if (offset < log.start_offset or unverifiable) and (
            snapshot := self._metadata_log.snapshots.latest
        ):
            answer.snapshot_id = fetch.SnapshotId(
                end_offset=snapshot.end_offset, epoch=snapshot.epoch
            )
            self._record(leader_state, sender, wanted, -1)
            return
        if diverging := log.epochs.divergence(wanted.last_fetched_epoch, offset, log.end_offset):
            answer.diverging_epoch = fetch.EpochEndOffset(
                epoch=diverging[0], end_offset=diverging[1]
            )
            return
        if not log.start_offset <= offset <= log.end_offset:
            answer.error_code = ErrorCode.OFFSET_OUT_OF_RANGE
            return
        self._record(leader_state, sender, wanted, offset)

        def end_offset() -> int:
            return self._voters.withheld_from(sender.replica_id) or log.end_offset

        await state.changed.until(
            lambda: (
                state.leader_state is not leader_state
                or end_offset() > offset
                or state.high_watermark > wanted.high_watermark
            ),
            wait,
        )
        if state.leader_state is leader_state and offset >= log.start_offset:
            found = log.read(offset, max(end_offset(), offset), FETCH_BYTES, overshoot=True)
            answer.records = read_verified(log, offset, found) if found else b""
            answer.high_watermark = state.high_watermark

    def _record(
        self,
        leader_state: LeaderState,
        sender: fetch.ReplicaState,
        wanted: fetch.FetchPartition,
        offset: int,
    ) -> None:
        now, directory_id = self._clock.now(), wanted.replica_directory_id
        voter, standing = self._state.voters.get(sender.replica_id), sender.replica_epoch
        if (
            voter
            and voter.node_id in leader_state.voters
            and is_voter(voter.directory_id, directory_id, standing)
        ):
            progress = leader_state.voters[sender.replica_id]
            leader_state.observers.pop(sender.replica_id, None)
        else:
            progress = leader_state.observers.setdefault(sender.replica_id, Progress())
            if sender.replica_id in leader_state.voters:
                leader_state.voters[sender.replica_id].end_offset = -1
        progress.end_offset, progress.fetched_at = offset, now
        progress.directory_id, progress.has_joined = directory_id, standing >= Standing.JOINED
        if offset == self._log.end_offset:
            progress.caught_up_at = now
        self._metadata_log.advance_high_watermark()

    async def _describe(
        self, request: describe_quorum.DescribeQuorumRequest, _: RequestContext
    ) -> describe_quorum.DescribeQuorumResponse:
        state, now = self._state, self._clock.now()
        index, name = _only_partition(request).partition_index, request.topics[0].topic_name
        error = ErrorCode.NONE if state.leader_state else ErrorCode.NOT_LEADER_OR_FOLLOWER
        if (name, index) != (METADATA_TOPIC, 0):
            error = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        voters, observers = {}, {}
        if state.leader_state is not None:
            voters = {
                state.node_id: Progress(self._log.end_offset, now, now, state.durable.directory_id),
                **state.leader_state.voters,
            }
            observers = {
                node_id: progress
                for node_id, progress in state.leader_state.observers.items()
                if now - (progress.fetched_at or 0) < OBSERVER_MEMORY
            }
        answer = describe_quorum.ResponsePartitionData(
            partition_index=index,
            high_watermark=state.high_watermark,
            current_voters=self._replica_states(voters, state.voters),
            observers=self._replica_states(observers, {}),
            **await self._epoch_fields(error),
        )
        listener_name = self._voters.listener_name
        return describe_quorum.DescribeQuorumResponse(
            topics=[describe_quorum.ResponseTopicData(topic_name=name, partitions=[answer])],
            nodes=[
                describe_quorum.Node(
                    node_id=node_id,
                    listeners=[describe_quorum.Listener(name=listener_name, host=host, port=port)],
                )
                for node_id, (host, port) in self._voters.addresses().items()
            ],
        )

    def _replica_states(
        self, nodes: dict[int, Progress], listed: Mapping[int, records.Voter]
    ) -> list[describe_quorum.ReplicaState]:
        def wall_time(moment: float | None) -> int:
            if moment is None:
                return -1
            return self._clock.wall_milliseconds() - round((self._clock.now() - moment) * 1000)

        added = {key: each.directory_id for key, each in listed.items() if not each.is_founder}
        return [
            describe_quorum.ReplicaState(
                replica_id=node_id,
                replica_directory_id=added.get(node_id, nodes[node_id].directory_id),
                log_end_offset=nodes[node_id].end_offset,
                last_fetch_timestamp=wall_time(nodes[node_id].fetched_at),
                last_caught_up_timestamp=wall_time(nodes[node_id].caught_up_at),
            )
            for node_id in sorted(nodes)
        ]
