"""Fetches the metadata log from its leader, as a voter or as an observer.

A fetch is also an acknowledgement, so the log is synced before one is sent. Where the leader says
that the logs diverge, this one is truncated, but never below what it knows to be committed. A voter
that starts empty counts only once it has caught up, since it may have lost votes and
acknowledgements with its disk (Q1, Q6, Q10, Q12).
"""

import logging

from floodmark.errors import FloodmarkError
from floodmark.network.client import Client, Unreachable
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import fetch
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.metadata_log import METADATA_TOPIC_ID, MetadataLog
from floodmark.raft.snapshot_transfer import download
from floodmark.raft.snapshots import SnapshotId
from floodmark.raft.state import NO_VOTER, ElectionState, QuorumState
from floodmark.raft.state_store import StateStore
from floodmark.raft.voters import Voters
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Backoff, Tasks
from floodmark.runtime.world import Address, Clock
from floodmark.storage.tail import valid_batches

logger = logging.getLogger(__name__)

FETCH_BYTES = 1024 * 1024
WAITING_NOTICE_INTERVAL = 5.0


class QuorumFetcher:
    """Keeps one loop for each other voter, so that a silent one delays no search for the leader."""

    def __init__(
        self,
        state: QuorumState,
        store: StateStore,
        metadata_log: MetadataLog,
        voters: Voters,
        identity: ClusterIdentity,
        clock: Clock,
        tasks: Tasks,
    ) -> None:
        self._state = state
        self._store = store
        self._metadata_log = metadata_log
        self._log = metadata_log.log
        self._voters = voters
        self._identity = identity
        self._clock = clock
        self._tasks = tasks
        self._voter_epochs: dict[int, int] = {}
        self._foreign_voters: set[int] = set()
        self._clients: dict[tuple[int, Address], Client] = {}
        self._tasks.start(self._keep_following())
        if self._state.durable.joining:
            self._tasks.start(self._say_what_is_awaited())

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    async def _keep_following(self) -> None:
        while True:
            for voter in self._voters.known():
                address = self._voters.address_of(voter)
                if (
                    address
                    and voter != self._state.node_id
                    and (voter, address) not in self._clients
                ):
                    self._clients[voter, address] = client = self._voters.client_at(address)
                    self._tasks.start(self._follow(voter, client))
            self._join_if_all_are_new()
            await self._state.changed.wait()

    async def _follow(self, voter: int, client: Client) -> None:
        state = self._state
        backoff = Backoff(0.01, 0.1)

        def is_gone() -> bool:
            return self._voters.address_of(voter) != client.address

        while True:
            await state.changed.until(
                lambda: state.wants_to_fetch_from(voter) or self._must_ask(voter) or is_gone()
            )
            if is_gone():
                self._voter_epochs.pop(voter, None)
                self._foreign_voters.discard(voter)
                self._clients.pop((voter, client.address)).close()
                return
            before = state.durable
            try:
                if self._must_ask(voter):
                    await self._ask_epoch(voter, client)
                if await self._fetch(voter, client):
                    backoff.reset()
                    continue
            except Unreachable as error:
                # A node that cannot stand for election has no timer: any failure starts its search.
                if voter == state.leader and (error.refused or not state.is_active_voter):
                    state.lose_leader(self._clock.now())
            await self._pause(before, backoff.next())

    async def _pause(self, before: ElectionState, longest: float) -> None:
        await self._state.changed.until(lambda: self._state.durable is not before, longest)

    async def _fetch(self, voter: int, client: Client) -> bool:
        """Return True if the voter answered as the leader."""
        state, log = self._state, self._log
        epoch, position = state.epoch, self._metadata_log.position
        request = self._request()
        await self._sync_log()
        await self._store.stored()
        if (epoch, position) != (state.epoch, self._metadata_log.position):
            return False
        response = await client.request(fetch.API, request, state.fetch_timeout)
        if self._is_foreign(voter, response.error_code) or response.error_code:
            return False
        [answer] = response.responses[0].partitions
        named = answer.current_leader or fetch.LeaderIdAndEpoch()
        state.observe(named.leader_epoch, named.leader_id, self._clock.now())
        if voter != state.leader or epoch != state.epoch or position != self._metadata_log.position:
            return False
        if answer.error_code:
            if named.leader_id == NO_VOTER:
                state.lose_leader(self._clock.now())
            return False

        state.fetched(self._clock.now())
        if answer.diverging_epoch is not None:
            self._truncate(answer.diverging_epoch)
            return True
        if answer.snapshot_id is not None:
            snapshot = SnapshotId(answer.snapshot_id.end_offset, answer.snapshot_id.epoch)
            if content := await download(client, snapshot, state, self._identity):
                logger.info("catching up from a snapshot at offset %d", snapshot.end_offset)
                await self._metadata_log.install_snapshot(snapshot, content)
            return log.end_offset >= snapshot.end_offset
        records = answer.records
        assert isinstance(records, memoryview)
        headers = valid_batches(records, log.end_offset, log.epochs.last_epoch)
        if headers:
            self._metadata_log.append_batches(
                headers, records[: sum(header.size for header in headers)]
            )
        elif records:
            logger.error("voter %d sent corrupt metadata at offset %d", voter, log.end_offset)
            return False
        elif self._may_join_at(epoch):
            Mark.Q12_JOINED_BY_COPYING.reach()
            state.finish_joining()
        state.high_watermark = max(state.high_watermark, min(answer.high_watermark, log.end_offset))
        state.changed.notify()
        return True

    async def _sync_log(self) -> None:
        """Q6: a fetch claims that everything before its offset is on disk."""
        await self._log.flush()

    def _request(self) -> fetch.FetchRequest:
        state = self._state
        wanted = fetch.FetchPartition(
            current_leader_epoch=state.epoch,
            fetch_offset=self._log.end_offset,
            last_fetched_epoch=self._log.epochs.last_epoch,
            partition_max_bytes=FETCH_BYTES,
            high_watermark=state.high_watermark,
            replica_directory_id=state.durable.directory_id,
        )
        # An empty answer is how a joining voter learns that it holds the whole log.
        urgent = self._may_join_at(state.epoch)
        return fetch.FetchRequest(
            cluster_id=self._identity.cluster_id,
            replica_state=fetch.ReplicaState(
                replica_id=state.node_id, replica_epoch=state.standing
            ),
            max_wait_ms=0 if urgent else round(min(state.fetch_timeout / 4, 0.5) * 1000),
            topics=[fetch.FetchTopic(topic_id=METADATA_TOPIC_ID, partitions=[wanted])],
        )

    def _truncate(self, diverging: fetch.EpochEndOffset) -> None:
        log = self._log
        offset = min(diverging.end_offset, log.epochs.lookup(diverging.epoch, log.end_offset)[1])
        if offset < self._state.high_watermark:
            raise FloodmarkError(
                f"the voters have lost committed metadata from offset {offset}: restart this node"
            )
        Mark.Q1_METADATA_TRUNCATED.reach()
        self._metadata_log.truncate(offset)

    def _is_foreign(self, voter: int, error_code: int) -> bool:
        """Q14: when most voters say so, it is this node that has the wrong directory."""
        if error_code != ErrorCode.INCONSISTENT_CLUSTER_ID:
            self._foreign_voters.discard(voter)
            return False
        self._foreign_voters.add(voter)
        if voter == self._state.leader:
            self._state.lose_leader(self._clock.now())
        if len(self._foreign_voters) >= self._state.majority:
            raise self._identity.mismatch_error()
        return True

    def _must_ask(self, voter: int) -> bool:
        return self._state.must_join and voter not in self._voter_epochs

    async def _ask_epoch(self, voter: int, client: Client) -> None:
        request = private.VoterEpochRequest(cluster_id=self._identity.cluster_id)
        answer = await client.request(private.VOTER_EPOCH, request, self._voters.request_timeout)
        if not self._is_foreign(voter, answer.error_code):
            self._voter_epochs[voter] = answer.epoch
            self._join_if_all_are_new()

    def _may_join_at(self, epoch: int) -> bool:
        """Q12: any vote or acknowledgement that this voter lost was for an epoch it was told."""
        newest = max(self._voter_epochs.values(), default=0)
        return self._state.must_join and not self._silent_voters() and epoch >= newest

    def _silent_voters(self) -> list[int]:
        """One whose removal is not committed may have been elected too."""
        answered = {self._state.node_id, *self._voter_epochs}
        return [voter for voter in self._voters.recent if voter not in answered]

    def _join_if_all_are_new(self) -> None:
        if self._state.epoch == 0 and self._may_join_at(0):
            self._state.finish_joining()
            self._state.changed.notify()

    async def _say_what_is_awaited(self) -> None:
        state = self._state
        await state.changed.until(lambda: state.must_join)
        while not await state.changed.until(lambda: not state.must_join, WAITING_NOTICE_INTERVAL):
            silent = self._silent_voters()
            logger.warning(
                "this voter started empty, and takes no part in the quorum until %s",
                f"voters {silent} answer" if silent else "it has copied a leader's log",
            )
