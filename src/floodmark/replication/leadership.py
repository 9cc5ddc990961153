"""A leader's decisions about its followers: the high watermark and the ISR.

The high watermark never passes a replica that the controller could elect cleanly, so such a leader
has every committed record. While a change of the ISR is pending, that means the members of both the
old and the new one. With fewer in the ISR than min.insync.replicas, or than the partition has
replicas if that is less, it stands still (S4, H1, H2, I1-I5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from floodmark.metadata.records import Partition

UNKNOWN = -1


@dataclass(slots=True, eq=False)
class Follower:
    broker_id: int
    caught_up_at: float = -inf
    position: int = UNKNOWN
    start_offset: int = UNKNOWN
    broker_epoch: int = UNKNOWN
    fetched_at: float = -inf
    leader_end_at_last_fetch: int = UNKNOWN
    served_offset: int = UNKNOWN
    """Where the records that it was last sent began."""

    def note_fetch(self, position: int, end_offset: int, now: float) -> None:
        """Under steady writes it is enough to reach what was the end at the previous fetch (I1)."""
        if position >= end_offset:
            self.caught_up_at = max(self.caught_up_at, now)
        elif position >= self.leader_end_at_last_fetch:
            self.caught_up_at = max(self.caught_up_at, self.fetched_at)
        self.position, self.fetched_at, self.leader_end_at_last_fetch = position, now, end_offset

    def is_caught_up(self, end_offset: int, lagging_before: float) -> bool:
        return self.position == end_offset or self.caught_up_at >= lagging_before


@dataclass(frozen=True, slots=True, eq=False)
class Proposal:
    leader_epoch: int
    partition_epoch: int
    broker_epochs: dict[int, int]
    """The proposed ISR, in order."""
    growth: int


class Leadership:
    """Lives for one leader epoch, so nothing learnt in one can count in the next (T1, T3)."""

    def __init__(
        self, broker_id: int, partition: Partition, minimum: int, end_offset: int, now: float
    ) -> None:
        self.broker_id = broker_id
        self.epoch_start_offset = end_offset
        self.followers = {
            member: Follower(member, now) for member in partition.isr if member != broker_id
        }
        self.adopt(partition, minimum)

    def adopt(self, partition: Partition, minimum: int) -> None:
        """T2, T7, I8: take a newer committed state, which ends any proposal."""
        self.partition = partition
        self.min_isr = minimum
        self.followers = {
            replica: self.followers.get(replica) or Follower(replica)
            for replica in partition.replicas
            if replica != self.broker_id
        }
        self.roll_back()

    def roll_back(self) -> None:
        self.proposal: Proposal | None = None
        self.maximal_isr = self.partition.isr

    def propose(self, isr: list[int], own_epoch: int) -> Proposal:
        """I4, I5. Until the controller has answered, a member of either ISR could be elected."""
        epochs = {
            member: own_epoch if member == self.broker_id else self.followers[member].broker_epoch
            for member in isr
        }
        partition = self.partition
        growth = len(isr) - len(partition.isr)
        self.proposal = Proposal(partition.leader_epoch, partition.partition_epoch, epochs, growth)
        self.maximal_isr = (*partition.isr, *(each for each in isr if each not in partition.isr))
        return self.proposal

    @property
    def under_min_isr(self) -> bool:
        return len(self.partition.isr) < self.min_isr

    def next_high_watermark(
        self, own_position: int, is_about_to_join: Callable[[Follower], bool]
    ) -> int:
        """H1, H2: return how far the high watermark may be; the caller never lowers it."""
        if self.under_min_isr:
            # Eligible leader replicas stay complete only while nothing more is committed.
            return UNKNOWN
        point = own_position
        for follower in self.followers.values():
            # Waiting for a follower that is nearly back lets it reach the high watermark at all.
            if follower.position < point and (
                follower.broker_id in self.maximal_isr or is_about_to_join(follower)
            ):
                point = follower.position
        return point

    def may_join(self, follower: Follower, high_watermark: int) -> bool:
        """I3. A new leader's high watermark can trail what its predecessor committed."""
        return follower.position >= max(high_watermark, self.epoch_start_offset)

    def nearest(self, offset: int, is_near: Callable[[int], bool]) -> int:
        """F16: return the follower that a consumer had better read from, or -1."""
        candidates = [
            follower
            for member in self.partition.isr
            if (follower := self.followers.get(member))
            and is_near(member)
            and follower.start_offset <= offset <= follower.position
        ]
        best = max(candidates, key=lambda each: each.position, default=None)
        return UNKNOWN if best is None else best.broker_id

    def in_sync(self, end_offset: int, lagging_before: float) -> list[int]:
        """I2: return the ISR without those who lag."""
        return [
            member
            for member in self.partition.isr
            if member == self.broker_id
            or self.followers[member].is_caught_up(end_offset, lagging_before)
        ]
