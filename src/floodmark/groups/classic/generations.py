"""C1, C2: how a classic group goes from one generation to the next."""

from collections.abc import Sequence
from math import inf

from msgspec import Struct, json

from floodmark.coordination.shard import Entry
from floodmark.groups.classic.members import Member, Members, Profile
from floodmark.groups.group import EMPTY, STABLE, Group, GroupEnvironment, record_key
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from floodmark.runtime.marks import Mark

PREPARING, COMPLETING = "PreparingRebalance", "CompletingRebalance"


class _Stored(Struct):
    generation: int
    protocol_type: str
    protocol: str | None
    leader: str
    changed_at: int
    members: list[Profile]


class Generations(Group):
    kind = "classic"

    def __init__(self, group_id: str, around: GroupEnvironment) -> None:
        super().__init__(group_id, around)
        self.generation = 0
        self.protocol_type = ""
        self.protocol: str | None = None
        self.leader = ""
        self.members = Members()
        self.pending: dict[str, float] = {}
        """Member ids that were given out and not yet used, with their deadlines."""
        self.changed_at = around.clock.wall_milliseconds()
        self._state = EMPTY
        self._deadline = inf
        """For all to join, or then for all to sync."""
        self._gathering_until = -inf
        """A group that was empty waits a little for more members, until this at the latest."""

    @property
    def state(self) -> str:
        return self._state

    def restore(self, value: bytes) -> None:
        stored = json.decode(value, type=_Stored)
        self.generation = stored.generation
        self.leader = stored.leader
        self.changed_at = stored.changed_at
        self.protocol_type, self.protocol = stored.protocol_type, stored.protocol
        for profile in stored.members:
            self.members.add(Member(profile, self.around.clock.now()))
        self._state = STABLE if self.members else EMPTY

    def store(self, also: Sequence[Entry] = ()) -> None:
        profiles = [each.profile for each in self.members.values()]
        stored = _Stored(
            self.generation,
            self.protocol_type,
            self.protocol,
            self.leader,
            self.changed_at,
            profiles,
        )
        self.around.write([(record_key(self.kind, self.group_id), json.encode(stored)), *also])

    def abandon(self, error: ErrorCode) -> None:
        for member in self.members.values():
            member.fail(error, 0)

    def next_deadline(self) -> float:
        return min(
            [
                self._deadline,
                *self.pending.values(),
                *(each.expires_at for each in self.members.values()),
            ]
        )

    def expire(self) -> None:
        now = self.around.clock.now()
        self.pending = {key: deadline for key, deadline in self.pending.items() if deadline > now}
        overdue = self._deadline <= now
        late = [
            each
            for each in self.members.values()
            if each.expires_at <= now or (overdue and self._state != PREPARING and each.owes_sync)
        ]
        if late:
            Mark.C2_MEMBER_EXPIRED.reach()
        if overdue and self._state == PREPARING:
            for member in late:
                self.members.remove(member)
            self._begin_generation()
        else:
            if overdue:
                self._deadline = inf
            self.remove(late)

    def remove(self, members: list[Member]) -> None:
        for member in members:
            member.fail(ErrorCode.UNKNOWN_MEMBER_ID, 0)
            self.members.remove(member)
        if members:
            self.rebalance()
        else:
            self._begin_if_all_joined()

    def rebalance(self, *, newcomer: bool = False) -> None:
        now, config = self.around.clock.now(), self.around.config
        if self._state != PREPARING:
            for member in self.members.values():
                member.owes_sync = False
                if member.syncing is not None:
                    member.fail(ErrorCode.REBALANCE_IN_PROGRESS, now)
            self._deadline = now + self._rebalance_timeout()
            gathers = self._state == EMPTY and config.group_initial_rebalance_delay_ms
            self._gathering_until = self._deadline if gathers else -inf
            self._enter(PREPARING)
        if newcomer and self._gathering_until > now:
            self._deadline = min(
                now + config.group_initial_rebalance_delay_ms / 1000, self._gathering_until
            )
        self._begin_if_all_joined()

    def stabilise(self, also: Sequence[Entry] = ()) -> None:
        self._enter(STABLE)
        self.store(also)

    def join_response(self, member_id: str, *, with_members: bool) -> JoinGroupResponse:
        profiles = [each.profile for each in self.members.values() if with_members]
        return JoinGroupResponse(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=self.protocol,
            leader=self.leader,
            member_id=member_id,
            members=[
                JoinGroupResponseMember(
                    member_id=each.member_id,
                    group_instance_id=each.instance_id,
                    metadata=each.protocols[self.protocol or ""],
                )
                for each in profiles
            ],
        )

    def _begin_if_all_joined(self) -> None:
        gathering = self.members and self._gathering_until > -inf
        all_joined = not self.pending and all(each.joining for each in self.members.values())
        if self._state == PREPARING and all_joined and not gathering:
            self._begin_generation()

    def _begin_generation(self) -> None:
        now, members = self.around.clock.now(), self.members
        # A static member keeps its place until its session ends.
        for member in [each for each in members.values() if not each.joining]:
            if member.profile.instance_id is None:
                members.remove(member)
        joined = [member_id for member_id, each in members.items() if each.joining]
        self._gathering_until = -inf
        self._deadline = now + max(self._rebalance_timeout(), 0.1) if members else inf
        if members and not joined:
            return
        self.generation += 1
        if not members:
            self.protocol, self.leader = None, ""
            self._enter(EMPTY)
            self.store()
            return
        self.protocol = members.vote()
        self.leader = self.leader if self.leader in joined else joined[0]
        self._enter(COMPLETING)
        for member_id in joined:
            members[member_id].owes_sync = True
            response = self.join_response(member_id, with_members=member_id == self.leader)
            members[member_id].answer_join(response, now)

    def _rebalance_timeout(self) -> float:
        return (
            max((each.profile.rebalance_timeout_ms for each in self.members.values()), default=0)
            / 1000
        )

    def _enter(self, state: str) -> None:
        self._state, self.changed_at = state, self.around.clock.wall_milliseconds()
