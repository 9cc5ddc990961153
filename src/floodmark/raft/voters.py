"""Who the voters are, and how to reach them.

The voters are state in the log. A change takes effect on a node as soon as it is in that node's
log, and is undone if the log is truncated. Each adds or removes one voter, and the next waits until
it is committed, so a majority of the old voters and one of the new always share a member (Q16).

Until the log names any, the voters are the founders, whom every node must list alike (Q14).
"""

from collections.abc import Iterable

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Image
from floodmark.metadata.records import Voter
from floodmark.network.client import Client
from floodmark.network.peer_client import PeerClient
from floodmark.raft.state import QuorumState
from floodmark.runtime.world import Address, Clock, Connector


class Voters:
    def __init__(
        self, config: NodeConfig, image: Image, state: QuorumState, clock: Clock, network: Connector
    ) -> None:
        self.listener_name = config.controller_listener_names[0]
        self.request_timeout = config.controller_quorum_request_timeout_ms / 1000
        self.latest: dict[int, Voter] = {}
        self.recent: dict[int, Voter] = {}
        """The committed voters, and all of the changes since."""
        self._image, self._state, self._clock, self._network = image, state, clock, network
        self._configured = dict(config.controller_quorum_voters)
        self._changes: list[tuple[int, tuple[Voter, ...]]] = []
        """Those that the image lacks, with their offsets."""
        self._leader: tuple[int, Voter] | None = None
        self.set_founders(Voter(*each) for each in config.controller_quorum_voters)

    @property
    def are_in_the_log(self) -> bool:
        return bool(self._changes or self._image.voters)

    @property
    def is_changing(self) -> bool:
        return bool(self._changes)

    def set_founders(self, founders: Iterable[Voter]) -> None:
        self._founders = tuple(founders)
        self._refresh()

    def note_change(self, offset: int, voters: tuple[Voter, ...]) -> None:
        self._changes.append((offset, voters))
        self._refresh()

    def follow_log(self, end_offset: int) -> None:
        """Call when the image has advanced, or the log has been cut."""
        unapplied = range(self._image.end_offset, end_offset)
        self._changes = [each for each in self._changes if each[0] in unapplied]
        self._refresh()

    def note_leader(self, epoch: int, leader: Voter) -> None:
        """A node whose log is behind may not know the leader, or know it at an old address."""
        if epoch == self._state.epoch:
            self._leader = epoch, leader
            self._state.changed.notify()

    def withheld_from(self, node_id: int) -> int | None:
        """Return the offset of a node's removal, while that is not committed.

        With that record it could no longer stand, and yet would refuse its vote to all who lack it.
        """
        is_leaving = node_id in self.recent and node_id not in self.latest
        return self._changes[-1][0] if is_leaving else None

    def known(self) -> dict[int, Voter]:
        if self._leader is None or self._leader[0] != self._state.epoch:
            return self.recent
        return self.recent | {self._leader[1].node_id: self._leader[1]}

    def address_of(self, node_id: int) -> Address | None:
        """This node's settings say where the founders are, if they list them."""
        if (voter := self.known().get(node_id)) is None:
            return None
        return self._configured.get(node_id, voter.address) if voter.is_founder else voter.address

    def addresses(self) -> dict[int, Address]:
        return {each: self.address_of(each) or voter.address for each, voter in self.latest.items()}

    def client_at(self, address: Address) -> Client:
        return PeerClient(self._network, address)

    def _refresh(self) -> None:
        sets = [self._image.voters or self._founders, *(voters for _, voters in self._changes)]
        self.recent = {each.node_id: each for voters in sets for each in voters}
        if (latest := {each.node_id: each for each in sets[-1]}) != self.latest:
            self.latest = latest
            self._state.set_voters(latest, self._clock.now())
        self._state.note_committed_voters(sets[0])
        self._state.changed.notify()
