"""The quorum's decisions: epochs, votes and the high watermark.

An epoch has at most one leader, since a voter votes once in it and a leader needs a majority. That
leader has every committed record, since a vote goes only to a log at least as complete as the
voter's own, and any two majorities share a voter. Only
controller.quorum.unclean.recovery.enable gives that up (Q1-Q7, Q12, Q13).

Nothing here waits or touches the world. The callers store `durable` before they send any message
that was built from this state.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias

from msgspec import Struct, structs

from floodmark.config.node import NodeConfig
from floodmark.metadata.records import Voter
from floodmark.protocol.schema import ZERO_ID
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
    directory_id: bytes = ZERO_ID
    """Drawn when this state is first stored, and so lost together with the votes."""


@dataclass(slots=True)
class Progress:
    end_offset: int = -1
    fetched_at: float | None = None
    caught_up_at: float | None = None
    directory_id: bytes = ZERO_ID
    has_joined: bool = False


@dataclass(slots=True)
class LeaderState:
    """What a leader knows while it leads."""

    start_offset: int
    began_at: float
    voters: dict[int, Progress]
    """The others."""
    observers: dict[int, Progress] = field(default_factory=dict)
    should_hand_over: bool = False


class Standing(IntEnum):
    """What a node says of itself in a fetch, where a broker would give its epoch."""

    OBSERVING = -1
    JOINED = 0
    RECOVERING = 1
    """It has joined, and unclean recovery lets it take the place of the disk that was lost."""


def is_voter(listed: bytes, directory_id: bytes, standing: int) -> bool:
    """Return whether a node is the voter that is listed under its id with this directory id."""
    if listed == ZERO_ID:
        return standing >= Standing.JOINED
    return listed == directory_id or standing == Standing.RECOVERING


class QuorumState:
    def __init__(
        self, config: NodeConfig, durable: ElectionState, random: Random, now: float
    ) -> None:
        self.node_id = config.node_id
        self.voters: Mapping[int, Voter] = {}
        self._is_controller = config.is_controller
        self.fetch_timeout = config.controller_quorum_fetch_timeout_ms / 1000
        self.election_timeout = config.controller_quorum_election_timeout_ms / 1000
        self._recovers_uncleanly = config.controller_quorum_unclean_recovery_enable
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
    def others(self) -> list[int]:
        return [voter for voter in self.voters if voter != self.node_id]

    @property
    def majority(self) -> int:
        return len(self.voters) // 2 + 1

    @property
    def standing(self) -> Standing:
        if self.durable.joining or not self._is_controller:
            return Standing.OBSERVING
        return Standing.RECOVERING if self._recovers_uncleanly else Standing.JOINED

    @property
    def is_active_voter(self) -> bool:
        own = self.voters.get(self.node_id)
        return own is not None and self._is_listed_as(own.directory_id)

    @property
    def must_join(self) -> bool:
        return self.durable.joining and self.node_id in self.voters

    def set_voters(self, voters: Mapping[int, Voter], now: float) -> None:
        before, self.voters = self.voters, voters
        if (leading := self.leader_state) is not None:
            # What another disk has acknowledged counts for nothing.
            leading.voters = {
                each: leading.voters[each]
                if before.get(each) == voters[each]
                else Progress(-1, now)
                for each in self.others
            }

    def note_committed_voters(self, voters: Iterable[Voter]) -> None:
        """Q18: a voter that was added with this disk has promised nothing that is not on it."""
        if self.durable.joining and any(
            each.directory_id == self.durable.directory_id for each in voters
        ):
            self.finish_joining()

    def wants_to_fetch_from(self, voter: int) -> bool:
        return self.leader_state is None and (self.leader in (voter, NO_VOTER) or self.leader_gone)

    def observe(self, epoch: int, leader: int, now: float) -> None:
        """Q1: take in the epoch and the leader that a message names."""
        before = self.durable
        if epoch > self.epoch:
            self._enter(epoch, NO_VOTER)
            self.heard_from_leader = False
            # Someone is standing. Give them a moment, but do not put off our own turn for ever.
            self.leader_gone |= self.leader_state is not None
            if self.leader_gone:
                self._attempts += 1
                self.deadline = now + self._delay()
            self.leader_state = None
        if epoch == self.epoch and leader != NO_VOTER and self.durable.leader == NO_VOTER:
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

    def grants_pre_vote(self, candidate: LogPosition, own: LogPosition, listed: bytes) -> bool:
        """Whoever still hears a leader refuses, so a healthy one is not deposed (Q3)."""
        led = self.leader_state is not None or self.heard_from_leader
        return self._may_vote(listed) and not led and candidate >= own

    def vote(
        self, candidate_id: int, candidate: LogPosition, own: LogPosition, listed: bytes, now: float
    ) -> bool:
        """Vote once an epoch, and only for a log at least as complete as our own (Q4)."""
        free = self.durable.leader == NO_VOTER and self.durable.voted_for in (
            NO_VOTER,
            candidate_id,
        )
        if not (self._may_vote(listed) and free and candidate >= own):
            Mark.Q4_VOTE_REFUSED.reach()
            return False
        self.durable = structs.replace(self.durable, voted_for=candidate_id)
        self.deadline = now + self.election_timeout * self._random.uniform(1, 2)
        return True

    def begin_pre_vote(self) -> None:
        self.heard_from_leader = False

    def become_candidate(self) -> None:
        self._enter(self.epoch + 1, self.node_id)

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

    def hand_over(self) -> None:
        if self.leader_state is not None:
            self.leader_state.should_hand_over = True
            self.changed.notify()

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

    def _enter(self, epoch: int, voted_for: int) -> None:
        self.durable = structs.replace(
            self.durable, epoch=epoch, voted_for=voted_for, leader=NO_VOTER
        )

    def _is_listed_as(self, listed: bytes) -> bool:
        return self._is_controller and is_voter(listed, self.durable.directory_id, self.standing)

    def _may_vote(self, listed: bytes) -> bool:
        """The candidate says how it lists this node, whose own log may lack that change."""
        return self._is_listed_as(listed) or self._recovers_uncleanly

    def _delay(self) -> float:
        if not self.leader_gone:
            return self.election_timeout * self._random.uniform(1, 2)
        longest = MIN_DELAY * 1.5 ** min(self._attempts, 20)
        return self._random.uniform(0, min(longest, MAX_SHORT_DELAY, self.election_timeout))
