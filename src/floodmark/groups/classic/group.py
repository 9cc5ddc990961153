"""A classic group's answers to its members' requests."""

import asyncio
from collections.abc import Iterable, Sequence

from floodmark.groups.classic.generations import COMPLETING, PREPARING, Generations
from floodmark.groups.classic.members import Member, Profile, topics_in
from floodmark.groups.group import CONSUMER_PROTOCOL, EMPTY, STABLE, Caller, Committer
from floodmark.groups.offsets import TopicPartition
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from floodmark.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from floodmark.runtime.world import Random

FIRST_VERSION_THAT_JOINS_TWICE = 4
FIRST_VERSION_THAT_SKIPS_ASSIGNMENT = 9
MAX_ID_PREFIX = 1000


class ClassicGroup(Generations):
    def join(
        self, request: JoinGroupRequest, caller: Caller, reply: "asyncio.Future[JoinGroupResponse]"
    ) -> None:
        now, members = self.around.clock.now(), self.members
        profile = profile_of(request, caller, self.around.random)
        self._check_joiner(request, profile)
        self._check_size(profile.protocols.values())
        replaced = None
        if not request.member_id:
            replaced = (
                None
                if profile.instance_id is None
                else members.by_instance.get(profile.instance_id)
            )
            if profile.instance_id is None and caller.version >= FIRST_VERSION_THAT_JOINS_TWICE:
                # A client that retries a lost join then does not leave a ghost for each try.
                self.pending[profile.member_id] = now + profile.session_timeout_ms / 1000
                error = ErrorCode.MEMBER_ID_REQUIRED
                reply.set_result(JoinGroupResponse(error_code=error, member_id=profile.member_id))
                return
        elif profile.instance_id is not None or self.pending.pop(request.member_id, None) is None:
            self._rejoin(members.find(request.member_id, profile.instance_id), profile, reply)
            return
        if not members:
            self.protocol_type = request.protocol_type
        member = Member(profile, now, joining=reply)
        if replaced is None:
            members.add(member)
            self.rebalance(newcomer=True)
        else:
            self._replace(replaced, member, caller.version)

    def sync(self, request: SyncGroupRequest, reply: "asyncio.Future[SyncGroupResponse]") -> None:
        member = self._current(request.member_id, request.group_instance_id, request.generation_id)
        if request.protocol_type not in (None, self.protocol_type) or request.protocol_name not in (
            None,
            self.protocol,
        ):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if self.state == PREPARING:
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._check_size(each.assignment for each in request.assignments)
        now = self.around.clock.now()
        member.fail(ErrorCode.REBALANCE_IN_PROGRESS, now)
        member.syncing, member.owes_sync, answered = reply, False, [member]
        if self.state == COMPLETING:
            if request.member_id != self.leader:
                return
            given = {each.member_id: each.assignment for each in request.assignments}
            for member_id, each in self.members.items():
                each.profile.assignment = given.get(member_id, b"")
            self.stabilise()
            answered = list(self.members.values())
        for each in answered:
            response = SyncGroupResponse(
                protocol_type=self.protocol_type,
                protocol_name=self.protocol,
                assignment=each.profile.assignment,
            )
            each.answer_sync(response, now)

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> ErrorCode:
        self._current(member_id, instance_id, generation).heard_at = self.around.clock.now()
        return ErrorCode.REBALANCE_IN_PROGRESS if self.state == PREPARING else ErrorCode.NONE

    def leave(self, identities: Sequence[tuple[str, str | None]]) -> list[ErrorCode]:
        leaving: dict[Member, None] = {}
        errors = []
        for member_id, instance_id in identities:
            # An operator names a static member by its instance alone.
            if (
                not member_id
                and instance_id is not None
                and instance_id in self.members.by_instance
            ):
                member_id = self.members.by_instance[instance_id].profile.member_id
            try:
                if self.pending.pop(member_id, None) is None:
                    if (member := self.members.find(member_id, instance_id)) in leaving:
                        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
                    leaving[member] = None
                errors.append(ErrorCode.NONE)
            except ApiError as api_error:
                errors.append(api_error.code)
        self.remove(list(leaving))
        return errors

    def check_commit(
        self, committer: Committer, topic_partitions: Sequence[TopicPartition]
    ) -> None:
        if committer.generation < 0 and self.state == EMPTY:
            return
        if committer.is_anonymous:
            if not committer.transactional:
                raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
            return
        member = self._current(committer.member_id, committer.instance_id, committer.generation)
        if not committer.transactional:
            if self.state == COMPLETING:
                raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
            member.heard_at = self.around.clock.now()

    def subscribed_topics(self) -> set[str] | None:
        topics: set[str] = set()
        for member in self.members.values():
            found = topics_in(member.profile.protocols.get(self.protocol or "", b""))
            if found is None or self.protocol_type != CONSUMER_PROTOCOL:
                return None
            topics.update(found)
        return topics

    def idle_since(self) -> int | None:
        return self.changed_at if self.state == EMPTY and self.protocol_type else None

    def _current(self, member_id: str, instance_id: str | None, generation: int) -> Member:
        member = self.members.find(member_id, instance_id)
        if generation != self.generation:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _check_joiner(self, request: JoinGroupRequest, profile: Profile) -> None:
        members = self.members
        known = request.member_id in members or profile.instance_id in members.by_instance
        if not known and len(members) >= self.around.config.group_max_size:
            self.pending.pop(request.member_id, None)
            raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED)
        same_type = (
            request.protocol_type == self.protocol_type if members else request.protocol_type
        )
        if not same_type or not members.shared_protocols(profile.protocols):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def _check_size(self, parts: Iterable[bytes]) -> None:
        """All of it is kept in memory, and written again with every generation."""
        image = self.around.image
        if (
            sum(map(len, parts))
            > image.config_of(image.topics_by_name[OFFSETS_TOPIC]).max_message_bytes
        ):
            raise ApiError(ErrorCode.MESSAGE_TOO_LARGE)

    def _rejoin(
        self, member: Member, profile: Profile, reply: "asyncio.Future[JoinGroupResponse]"
    ) -> None:
        is_leader = profile.member_id == self.leader
        unchanged = list(profile.protocols.items()) == list(member.profile.protocols.items())
        # It may only have missed the answer. But a leader joins again in order to assign again.
        if unchanged and (self.state == COMPLETING or (self.state == STABLE and not is_leader)):
            member.heard_at = self.around.clock.now()
            reply.set_result(self.join_response(profile.member_id, with_members=is_leader))
            return
        member.fail(ErrorCode.REBALANCE_IN_PROGRESS, self.around.clock.now())
        profile.instance_id = member.profile.instance_id
        profile.assignment = member.profile.assignment
        member.profile, member.joining = profile, reply
        self.rebalance()

    def _replace(self, old: Member, new: Member, version: int) -> None:
        """A static member that restarts takes its old assignment, and no one else notices."""
        now = self.around.clock.now()
        member_id = new.profile.member_id
        previous_leader = self.leader
        old.fail(ErrorCode.FENCED_INSTANCE_ID, now)
        self.members.remove(old)
        self.members.add(new)
        new.profile.assignment = old.profile.assignment
        if self.leader == old.profile.member_id:
            self.leader = member_id
        if self.state != STABLE or self.members.vote() != self.protocol:
            self.rebalance()
            return
        self.store()
        skips = self.leader == member_id and version >= FIRST_VERSION_THAT_SKIPS_ASSIGNMENT
        response = self.join_response(member_id, with_members=skips)
        response.skip_assignment = skips
        if not skips:
            # An older client that took itself for the leader would assign, to no effect.
            response.leader = previous_leader
        new.answer_join(response, now)


def profile_of(request: JoinGroupRequest, caller: Caller, random: Random) -> Profile:
    member_id, instance_id = request.member_id, request.group_instance_id
    if not member_id:
        digits = random.randbytes(16).hex()
        parts = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
        member_id = "-".join([(instance_id or caller.client_id)[:MAX_ID_PREFIX], *parts])
    timeout = request.rebalance_timeout_ms if caller.version else request.session_timeout_ms
    return Profile(
        member_id,
        instance_id,
        caller.client_id,
        caller.client_host,
        request.session_timeout_ms,
        max(timeout, 0),
        {each.name: each.metadata for each in request.protocols},
    )
