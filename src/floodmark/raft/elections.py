"""A voter's candidacy, and its duties while it leads.

A voter that hears no leader first asks for pre-votes, which change nothing. So one that was cut off
cannot depose a healthy leader by returning with a higher epoch. A leader that most voters no longer
fetch from resigns, so that its clients go looking for its successor (Q3-Q5, Q7).
"""

import asyncio
import logging

from msgspec import structs

from floodmark.metadata.names import METADATA_TOPIC
from floodmark.metadata.records import LeaderChanged
from floodmark.network.client import Unreachable
from floodmark.protocol.messages import begin_quorum_epoch, end_quorum_epoch, vote
from floodmark.protocol.schema import Api, Request, Response
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.metadata_log import MetadataLog
from floodmark.raft.state import NO_VOTER, LeaderState, QuorumState
from floodmark.raft.state_store import StateStore
from floodmark.raft.voters import Voters
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Backoff, Tasks
from floodmark.runtime.world import Clock

logger = logging.getLogger(__name__)

END_EPOCH_TIMEOUT = 0.25


class Elections:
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
        self._task = self._tasks.start(self._run())

    async def stop(self) -> None:
        self._task.cancel()
        await self._hand_over()

    async def _hand_over(self) -> None:
        """Q7: a leader tells the others, so that they need not wait out a timeout."""
        state = self._state
        if state.leader_state is None:
            return
        Mark.Q7_HANDED_OVER.reach()
        state.resign(self._clock.now())
        state.changed.notify()
        ended = end_quorum_epoch.RequestPartitionData(
            leader_id=state.node_id, leader_epoch=state.epoch
        )
        request = end_quorum_epoch.EndQuorumEpochRequest(
            cluster_id=self._identity.cluster_id,
            topics=[
                end_quorum_epoch.RequestTopicData(topic_name=METADATA_TOPIC, partitions=[ended])
            ],
        )

        async def tell(voter: int) -> None:
            await self._ask(voter, end_quorum_epoch.API, request, END_EPOCH_TIMEOUT)

        for told in [self._tasks.start(tell(voter)) for voter in state.others]:
            await told

    async def _run(self) -> None:
        state = self._state
        while True:
            await state.changed.until(lambda: state.is_active_voter)
            if (remaining := state.deadline - self._clock.now()) > 0:
                await state.changed.wait(remaining)
                continue
            state.begin_pre_vote()
            if await self._request_votes(pre_vote=True):
                state.become_candidate()
                if await self._request_votes(pre_vote=False):
                    await self._lead()
            else:
                Mark.Q3_PRE_VOTE_LOST.reach()
            state.retry_later(self._clock.now())

    async def _request_votes(self, *, pre_vote: bool) -> bool:
        """Ask the others, and return whether a majority agreed while nothing else changed."""
        state = self._state
        durable, (last_epoch, end_offset) = state.durable, self._metadata_log.position
        voters = state.voters
        candidacy = vote.RequestPartitionData(
            replica_epoch=state.epoch,
            replica_id=state.node_id,
            replica_directory_id=voters[state.node_id].directory_id,
            last_offset_epoch=last_epoch,
            last_offset=end_offset,
            pre_vote=pre_vote,
        )
        answers = [True]

        async def ask(voter: int) -> None:
            asked = structs.replace(candidacy, voter_directory_id=voters[voter].directory_id)
            topics = [vote.RequestTopicData(topic_name=METADATA_TOPIC, partitions=[asked])]
            request = vote.VoteRequest(
                cluster_id=self._identity.cluster_id, voter_id=voter, topics=topics
            )
            response = await self._ask(voter, vote.API, request, self._voters.request_timeout)
            answer = response.topics[0].partitions[0] if response and response.topics else None
            if answer is not None:
                state.observe(answer.leader_epoch, answer.leader_id, self._clock.now())
            answers.append(answer is not None and answer.vote_granted)
            state.changed.notify()

        def is_superseded() -> bool:
            is_changed = state.durable is not durable or state.voters is not voters
            return is_changed or state.heard_from_leader

        def decided() -> bool:
            lost = answers.count(False) > len(state.voters) - state.majority
            return lost or answers.count(True) >= state.majority or is_superseded()

        await self._store.stored()
        if is_superseded():
            return False
        for voter in state.others:
            self._tasks.start(ask(voter))
        await state.changed.until(decided, state.election_timeout)
        return answers.count(True) >= state.majority and not is_superseded()

    async def _lead(self) -> None:
        state = self._state
        leader_state = state.become_leader(self._log.end_offset, self._clock.now())
        logger.info("leading the metadata quorum in epoch %d", state.epoch)
        self._metadata_log.append([LeaderChanged(state.node_id)])
        for voter in state.others:
            self._tasks.start(self._begin_epoch(voter, leader_state, state.epoch))
        while not await state.changed.until(
            lambda: state.leader_state is not leader_state or leader_state.should_hand_over,
            state.fetch_timeout / 4,
        ):
            if not state.has_quorum(leader_state, self._clock.now()):
                Mark.Q7_RESIGNED_WITHOUT_QUORUM.reach()
                logger.warning("resigning: most voters have stopped fetching")
                state.resign(self._clock.now())
                state.changed.notify()
        await self._hand_over()

    async def _begin_epoch(self, voter: int, leader_state: LeaderState, epoch: int) -> None:
        state = self._state
        begun = begin_quorum_epoch.RequestPartitionData(leader_id=state.node_id, leader_epoch=epoch)
        topic = begin_quorum_epoch.RequestTopicData(topic_name=METADATA_TOPIC, partitions=[begun])
        backoff = Backoff(0.01, state.fetch_timeout / 2)
        if state.leader_state is not leader_state:
            return
        host, port = self._voters.addresses()[state.node_id]
        own = begin_quorum_epoch.LeaderEndpoint(
            name=self._voters.listener_name, host=host, port=port
        )

        def is_awaited() -> bool:
            progress = leader_state.voters.get(voter)
            return progress is not None and progress.fetched_at is None

        await self._store.stored()
        while state.leader_state is leader_state and is_awaited():
            request = begin_quorum_epoch.BeginQuorumEpochRequest(
                cluster_id=self._identity.cluster_id,
                voter_id=voter,
                topics=[topic],
                leader_endpoints=[own],
            )
            response = await self._ask(
                voter, begin_quorum_epoch.API, request, self._voters.request_timeout
            )
            if response and response.topics:
                state.observe(
                    response.topics[0].partitions[0].leader_epoch, NO_VOTER, self._clock.now()
                )
                return
            await asyncio.sleep(backoff.next())

    async def _ask(
        self, voter: int, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response | None:
        if (address := self._voters.address_of(voter)) is None:
            return None
        # Elections are rare, and a new connection cannot be one that died without notice.
        client = self._voters.client_at(address)
        try:
            return await client.request(api, request, timeout)
        except Unreachable:
            return None
        finally:
            client.close()
