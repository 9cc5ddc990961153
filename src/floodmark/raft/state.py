"""The quorum's decisions: epochs, votes and the high watermark.

An epoch has at most one leader, since a voter votes once in it and a leader needs a majority. That
leader has every committed record, since a vote goes only to a log at least as complete as the
voter's own, and any two majorities share a voter. Only
controller.quorum.unclean.recovery.enable gives that up (Q1-Q7, Q12, Q13).

Nothing here waits or touches the world. The callers store `durable` before they send any message
that was built from this state.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec import Struct, structs

from floodmark.config.node import NodeConfig
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import Random

NO_VOTER = -1
MIN_DELAY = 0.02
MAX_SHORT_DELAY = 0.3

LogPosition: TypeAlias = tuple[int, int]
"""The last batch's epoch and the end offset. The greater position is the more complete log."""


class ElectionState(Struct, frozen=True):
    epoch: int = 0
    voted_for: int = NO_VOTER
    leader: int = NO_VOTER
    joining: bool = False


@dataclass(slots=True)
class Progress:
    end_offset: int = -1
    fetched_at: float | None = None
    caught_up_at: float | None = None


@dataclass(slots=True)
class LeaderState:
    """What a leader knows while it leads."""

    start_offset: int
    began_at: float
    voters: dict[int, Progress]
    """The others."""
    observers: dict[int, Progress] = field(default_factory=dict)


class QuorumState:
    def __init__(
        self, config: NodeConfig, durable: ElectionState, random: Random, now: float
    ) -> None:
        self.node_id = config.node_id
        self.voters = [voter.node_id for voter in config.controller_quorum_voters]
        self.others = [voter for voter in self.voters if voter != self.node_id]
        self.majority = len(self.voters) // 2 + 1
        self.fetch_timeout = config.controller_quorum_fetch_timeout_ms / 1000
        self.election_timeout = config.controller_quorum_election_timeout_ms / 1000
        self._votes_while_joining = config.controller_quorum_unclean_recovery_enable
        self._random = random

        self.changed = Signal()
        """Notified after any change to the state, the log or the image."""
        self.durable = durable
        self.leader_state: LeaderState | None = None
        self.high_watermark = 0
        self.heard_from_leader = False
        self.leader_gone = self.leader == NO_VOTER
        """Q13: there is evidence, and not mere silence, that no one leads."""
        self._attempts = 0
        self.deadline = now + (self._delay() if self.leader_gone else self.fetch_timeout)
        """When to seek pre-votes."""

    @property
    def epoch(self) -> int:
        return self.durable.epoch

    @property
    def leader(self) -> int:
        """Q2: a node that led this epoch and stopped, or restarted, never claims it again."""
        resigned = self.durable.leader == self.node_id and self.leader_state is None
        return NO_VOTER if resigned else self.durable.leader

    @property
    def is_active_voter(self) -> bool:
        return self.node_id in self.voters and not self.durable.joining

    def wants_to_fetch_from(self, voter: int) -> bool:
        return self.leader_state is None and (self.leader in (voter, NO_VOTER) or self.leader_gone)

    def observe(self, epoch: int, leader: int, now: float) -> None:
        """Q1: take in the epoch and the leader that a message names."""
        before = self.durable
        if epoch > self.epoch:
            self.durable = ElectionState(epoch, joining=self.durable.joining)
            self.heard_from_leader = False
            # Someone is standing. Give them a moment, but do not put off our own turn for ever.
            if self.leader_state is not None or self.leader_gone:
                self._attempts += 1
                self.deadline = now + self._delay()
            self.leader_state = None
        if epoch == self.epoch and leader in self.voters and self.durable.leader == NO_VOTER:
            self.durable = structs.replace(self.durable, leader=leader)
            if leader != self.node_id:
                self.leader_gone = False
                self.deadline = now + self.fetch_timeout
        if self.durable is not before:
            self.changed.notify()

    def fetched(self, now: float) -> None:
        self.heard_from_leader, self.leader_gone, self._attempts = True, False, 0
        self.deadline = now + self.fetch_timeout

    def lose_leader(self, now: float) -> None:
        """Q13: the leader refuses connections, or has said that it no longer leads."""
        if not self.leader_gone:
            self.heard_from_leader, self.leader_gone = False, True
            self.deadline = now + self._delay()
            self.changed.notify()

    def grants_pre_vote(self, candidate: LogPosition, own: LogPosition) -> bool:
        """Whoever still hears a leader refuses, so a healthy one is not deposed (Q3)."""
        led = self.leader_state is not None or self.heard_from_leader
        return self._may_vote and not led and candidate >= own

    def vote(self, candidate_id: int, candidate: LogPosition, own: LogPosition, now: float) -> bool:
        """Vote once an epoch, and only for a log at least as complete as our own (Q4)."""
        free = self.durable.leader == NO_VOTER and self.durable.voted_for in (
            NO_VOTER,
            candidate_id,
        )
        if not (self._may_vote and free and candidate >= own):
            Mark.Q4_VOTE_REFUSED.reach()
            return False
        self.durable = structs.replace(self.durable, voted_for=candidate_id)
        self.deadline = now + self.election_timeout * self._random.uniform(1, 2)
        return True

    def begin_pre_vote(self) -> None:
        self.heard_from_leader = False

    def become_candidate(self) -> None:
        self.durable = ElectionState(self.epoch + 1, voted_for=self.node_id)

    def retry_later(self, now: float) -> None:
        self._attempts += 1
        self.deadline = max(self.deadline, now + self._delay())

    def become_leader(self, end_offset: int, now: float) -> LeaderState:
        self.durable = structs.replace(self.durable, leader=self.node_id)
        self.leader_gone, self._attempts = False, 0
        self.leader_state = LeaderState(
            end_offset, now, {voter: Progress() for voter in self.others}
        )
        return self.leader_state

    def resign(self, now: float) -> None:
        self.leader_state = None
        self.deadline = now + self._delay()

    def finish_joining(self) -> None:
        self.durable = structs.replace(self.durable, joining=False)

    def advance_high_watermark(self, own_flushed_offset: int) -> None:
        """Q5: records of earlier epochs commit only together with one of this epoch."""
        if self.leader_state is not None:
            held = [
                own_flushed_offset,
                *(each.end_offset for each in self.leader_state.voters.values()),
            ]
            by_majority = sorted(held, reverse=True)[self.majority - 1]
            if by_majority > self.leader_state.start_offset:
                self.high_watermark = max(self.high_watermark, by_majority)

    def has_quorum(self, leader_state: LeaderState, now: float) -> bool:
        """Return whether most voters have fetched lately; if not, we must resign (Q7)."""
        since = now - 1.5 * self.fetch_timeout
        heard = sum(
            (each.fetched_at or leader_state.began_at) > since
            for each in leader_state.voters.values()
        )
        return 1 + heard >= self.majority

    @property
    def _may_vote(self) -> bool:
        return self.is_active_voter or self._votes_while_joining

    def _delay(self) -> float:
        if not self.leader_gone:
            return self.election_timeout * self._random.uniform(1, 2)
        longest = MIN_DELAY * 1.5 ** min(self._attempts, 20)
        return self._random.uniform(0, min(longest, MAX_SHORT_DELAY, self.election_timeout))
