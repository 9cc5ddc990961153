"""Finds the leader for a node that does not know where it is, and a new cluster's first voters.

The node asks every voter that it knows, and controller.quorum.bootstrap.servers. Without
controller.quorum.voters, those servers found a cluster only if all of them answer and all are new.
So a node that has lost its disk, or has come to join, starts no second cluster, provided that it
lists a server besides itself (Q17).
"""

import asyncio
from collections.abc import Sequence

from floodmark.metadata.records import Voter
from floodmark.network.client import Unreachable
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.state import NO_VOTER, QuorumState
from floodmark.raft.voters import Voters
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Address, Clock

PATIENCE = 1.0
"""Most leaders are found sooner, by fetching from the known voters."""
RETRY_DELAY = 0.05


async def ask_voter(
    voters: Voters, identity: ClusterIdentity, address: Address
) -> private.VoterEpochResponse | None:
    client = voters.client_at(address)
    request = private.VoterEpochRequest(cluster_id=identity.cluster_id)
    try:
        return await client.request(private.VOTER_EPOCH, request, voters.request_timeout)
    except Unreachable:
        return None
    finally:
        client.close()


class Discovery:
    def __init__(
        self,
        seeds: Sequence[Address],
        state: QuorumState,
        voters: Voters,
        identity: ClusterIdentity,
        clock: Clock,
        tasks: Tasks,
    ) -> None:
        self._seeds, self._state, self._voters = seeds, state, voters
        self._identity, self._clock, self._tasks = identity, clock, tasks
        self._asking: set[Address] = set()
        self._answers: dict[Address, private.VoterEpochResponse] = {}

    async def keep_searching(self) -> None:
        changed = self._state.changed
        while True:
            await changed.until(self._is_lost)
            await changed.until(lambda: not self._is_lost() or self._lacks_address(), PATIENCE)
            if self._is_lost():
                others = (each for each in self._voters.recent if each != self._state.node_id)
                for address in (*self._seeds, *map(self._voters.address_of, others)):
                    if address is not None and address not in self._asking:
                        self._asking.add(address)
                        self._tasks.start(self._ask(address))
                await asyncio.sleep(RETRY_DELAY)

    def _is_lost(self) -> bool:
        """A node that replays an old change of voters may hear a leader, and lose its address."""
        state = self._state
        return state.leader_state is None and (not state.heard_from_leader or self._lacks_address())

    def _lacks_address(self) -> bool:
        if self._state.leader == NO_VOTER:
            return not self._voters.latest
        return self._voters.address_of(self._state.leader) is None

    async def _ask(self, address: Address) -> None:
        answer = await ask_voter(self._voters, self._identity, address)
        self._asking.remove(address)
        if answer is None:
            return
        if not answer.error_code and (leader := answer.leader) is not None:
            self._state.observe(answer.epoch, leader.node_id, self._clock.now())
            place = Address(leader.host, leader.port)
            self._voters.note_leader(
                answer.epoch, Voter(leader.node_id, place, leader.directory_id)
            )
        self._answers[address] = answer
        if not self._voters.latest and self._answers.keys() >= set(self._seeds):
            self._found({each: self._answers[each] for each in self._seeds})

    def _found(self, answers: dict[Address, private.VoterEpochResponse]) -> None:
        state = self._state
        if all(each.error_code == ErrorCode.INCONSISTENT_CLUSTER_ID for each in answers.values()):
            raise self._identity.mismatch_error()
        nodes = {(each.node_id, each.directory_id) for each in answers.values()}
        founders = {each.node_id: Voter(each.node_id, place) for place, each in answers.items()}
        # One that has joined is a founder that restarted before the log named the voters.
        are_new = not state.durable.joining or not any(each.epoch for each in answers.values())
        if (
            are_new
            and NO_VOTER not in founders
            and len(founders) == len(nodes)
            and (state.node_id, state.durable.directory_id) in nodes
            and self._identity.allows_founders(sorted(founders))
        ):
            self._voters.set_founders(founders[each] for each in sorted(founders))
