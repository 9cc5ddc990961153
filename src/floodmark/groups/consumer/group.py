"""A group under the consumer protocol: its members, its epoch and their targets."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from math import inf

from msgspec import Struct, json
from msgspec.structs import replace

from floodmark.coordination.patterns import whole_matcher
from floodmark.coordination.shard import Entry
from floodmark.groups.consumer.assignors import ASSIGNORS
from floodmark.groups.consumer.members import AWAY, JOINING, LEAVING, Member, reconcile
from floodmark.groups.group import (
    CONSUMER_PROTOCOL,
    EMPTY,
    STABLE,
    Caller,
    Committer,
    Group,
    GroupEnvironment,
    record_key,
)
from floodmark.groups.offsets import TopicPartition
from floodmark.metadata.image import Topic
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey, id_text, new_id
from floodmark.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from floodmark.runtime.marks import Mark

MEMBER = "member"
FIRST_COMMIT_VERSION = 9


class _Stored(Struct):
    epoch: int
    basis: bytes


class ConsumerGroup(Group):
    kind = "consumer"
    protocol_type = CONSUMER_PROTOCOL

    def __init__(self, group_id: str, around: GroupEnvironment) -> None:
        super().__init__(group_id, around)
        self.epoch = 1
        self.members: dict[str, Member] = {}
        self._basis = b""
        """A digest of all that the targets were computed from."""
        self._checked_offset = -1
        self._owners: dict[PartitionKey, str] = {}
        self._session_ends: dict[str, float] = {}
        self._revocation_ends: dict[str, float] = {}
        self._step_ends: dict[str, float] = {}
        self._unwritten: dict[bytes, bytes | None] = {}

    @property
    def state(self) -> str:
        if not self.members:
            return EMPTY
        return (
            STABLE
            if all(each.is_settled(self.epoch) for each in self.members.values())
            else "Reconciling"
        )

    @property
    def assignor(self) -> str:
        offered = self.around.config.group_consumer_assignors
        votes = Counter(each.assignor for each in self.members.values() if each.assignor in offered)
        return (votes.most_common(1)[0][0] if votes else None) or offered[0]

    def restore(self, value: bytes, members: Sequence[bytes]) -> None:
        stored = json.decode(value, type=_Stored)
        self.epoch, self._basis = stored.epoch, stored.basis
        for member in members:
            self._put(json.decode(member, type=Member))
        self._unwritten.clear()

    def heartbeat(
        self, request: ConsumerGroupHeartbeatRequest, caller: Caller
    ) -> tuple[Member, bool]:
        """Return the member as it is now, and whether its partitions have changed."""
        owned = None
        if request.topic_partitions is not None:
            owned = {
                (each.topic_id, index)
                for each in request.topic_partitions
                for index in each.partitions
            }
        if request.member_epoch == JOINING:
            member_id = request.member_id or id_text(new_id(self.around.random))
            before = self.admit(member_id, request.instance_id, is_classic=False)
            member = replace(_updated(before, request, caller), epoch=JOINING)
        else:
            before = self.find(request.member_id, request.instance_id)
            before.check_epoch(request.member_epoch, owned)
            member = _updated(before, request, caller)
        member = self.advance(before, member, owned)
        return member, member.partitions != before.partitions

    def advance(self, before: Member, member: Member, owned: set[PartitionKey] | None) -> Member:
        """Take in what a member has said, and bring it a step nearer to its target."""
        assignor = self.assignor if member.assignor != before.assignor else None
        self._put(member)
        resubscribed = (member.topics, member.pattern) != (before.topics, before.pattern)
        self._retarget(force=resubscribed or (assignor is not None and assignor != self.assignor))
        member = self.members[member.member_id]
        if not member.is_settled(self.epoch):
            own = (None, member.member_id)
            member = reconcile(member, self.epoch, owned, lambda key: self._owners.get(key) in own)
            self._put(member)
        self.renew_session(member)
        self._write()
        return member

    def take_over(
        self, generation: int, members: Sequence[Member], tombstones: Sequence[Entry]
    ) -> None:
        self.epoch = max(generation, self.epoch)
        self._unwritten.update(tombstones)
        for member in members:
            self._put(member)

    def has_news_for(self, member_id: str) -> bool:
        self._retarget(force=False)
        self._write()
        member = self.members[member_id]
        is_ready = any(key not in self._owners for key in member.target)
        return member.epoch != self.epoch or bool(member.revoking) or is_ready

    def renew_session(self, member: Member) -> None:
        config = self.around.image.group_config(self.group_id)
        timeout_ms = (
            member.classic.session_timeout_ms
            if member.classic
            else config.consumer_session_timeout_ms
        )
        self._session_ends[member.member_id] = self.around.clock.now() + timeout_ms / 1000

    def await_step(self, member: Member, *, renew: bool) -> None:
        """A classic member must join, or then sync, within its rebalance timeout."""
        if renew or member.member_id not in self._step_ends:
            self._step_ends[member.member_id] = (
                self.around.clock.now() + member.rebalance_timeout_ms / 1000
            )

    def end_step(self, member: Member) -> None:
        self._step_ends.pop(member.member_id, None)

    @property
    def awaits_a_step(self) -> bool:
        return bool(self._step_ends)

    def leave(self, member_id: str, instance_id: str | None, epoch: int) -> None:
        member = self.find(member_id, instance_id)
        if epoch == LEAVING:
            self.remove([member])
        else:
            assigned = tuple((key, JOINING) for key in member.partitions)
            self._put(replace(member, epoch=AWAY, assigned=assigned, revoking=()))
            self._write()

    def evict(self, identities: Sequence[tuple[str, str | None]]) -> list[ErrorCode]:
        """For an operator, who may name a static member by its instance alone."""
        errors = []
        for member_id, instance_id in identities:
            static = self._of_instance(instance_id)
            try:
                self.remove(
                    [static if static and not member_id else self.find(member_id, instance_id)]
                )
                errors.append(ErrorCode.NONE)
            except ApiError as api_error:
                errors.append(api_error.code)
        return errors

    def remove(self, members: Sequence[Member]) -> None:
        for member in members:
            self._drop(member)
        self._retarget(force=True)
        self._write()

    def next_deadline(self) -> float:
        return min(map(self._deadline_of, self.members), default=inf)

    def expire(self) -> None:
        now = self.around.clock.now()
        if late := [
            member for key, member in self.members.items() if self._deadline_of(key) <= now
        ]:
            Mark.C2_MEMBER_EXPIRED.reach()
            self.remove(late)

    def subscribed_topics(self) -> set[str]:
        names = {name for member in self.members.values() for name in member.topics}
        return names | {topic.name for each in self._subscriptions().values() for topic in each}

    def check_commit(
        self, committer: Committer, topic_partitions: Sequence[TopicPartition]
    ) -> None:
        if (committer.generation < 0 and not self.members) or (
            committer.transactional and committer.is_anonymous
        ):
            return
        member = self.find(committer.member_id, None)
        if (
            not (committer.transactional or member.classic)
            and committer.version < FIRST_COMMIT_VERSION
        ):
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
        if committer.generation != member.epoch:
            # An epoch moves on for reasons that need not concern the partitions of this commit.
            since = dict(member.assigned + member.revoking)
            topics = self.around.image.topics_by_name
            keys = [
                (topics[name].topic_id, index) for name, index in topic_partitions if name in topics
            ]
            if not all(since.get(key, inf) <= committer.generation < member.epoch for key in keys):
                raise ApiError(
                    ErrorCode.ILLEGAL_GENERATION if member.classic else ErrorCode.STALE_MEMBER_EPOCH
                )

    def check_reader(self, member_id: str | None, epoch: int) -> None:
        if (member_id is not None or epoch >= 0) and self.find(
            member_id or "", None
        ).epoch != epoch:
            raise ApiError(ErrorCode.STALE_MEMBER_EPOCH)

    def tombstones(self) -> list[Entry]:
        members = ((record_key(MEMBER, self.group_id, each), None) for each in self.members)
        return [*members, *super().tombstones()]

    def _deadline_of(self, key: str) -> float:
        return min(
            self._session_ends[key],
            self._revocation_ends.get(key, inf),
            self._step_ends.get(key, inf),
        )

    def _of_instance(self, instance_id: str | None) -> Member | None:
        static = (each for each in self.members.values() if each.instance_id == instance_id)
        return None if instance_id is None else next(static, None)

    def find(self, member_id: str, instance_id: str | None) -> Member:
        member = self.members.get(member_id)
        if instance_id is not None and (member is None or member.instance_id != instance_id):
            if self._of_instance(instance_id) is not None:
                raise ApiError(
                    ErrorCode.FENCED_INSTANCE_ID, f"Another member is instance {instance_id}."
                )
            member = None
        if member is None:
            raise ApiError(
                ErrorCode.UNKNOWN_MEMBER_ID, f"{member_id} is not a member of {self.group_id}."
            )
        return member

    def admit(self, member_id: str, instance_id: str | None, *, is_classic: bool) -> Member:
        static = self._of_instance(instance_id)
        if static is not None:
            # A classic member does not say that it leaves, and fences whoever had its instance.
            has_left = static.epoch == AWAY or is_classic or static.classic is not None
            if not has_left or self.members.get(member_id, static) is not static:
                message = f"Instance {instance_id} is in use by a member that has not left."
                raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
            self._drop(static)
            self._put(replace(static, member_id=member_id))
        if member_id not in self.members and len(self.members) >= (
            most := self.around.config.group_consumer_max_size
        ):
            raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, f"The group has its {most} members.")
        return self.members.get(member_id) or Member(member_id, instance_id)

    def _subscriptions(self) -> dict[str, list[Topic]]:
        topics = self.around.image.topics_by_name
        matches = {
            pattern: list(filter(whole_matcher(pattern), topics))
            for pattern in dict.fromkeys(each.pattern for each in self.members.values())
            if pattern
        }
        return {
            member.member_id: [
                topics[name]
                for name in sorted(
                    {*member.topics, *self._visible(member, matches.get(member.pattern, ()))}
                )
                if name in topics
            ]
            for member in sorted(self.members.values(), key=_identity)
        }

    def _visible(self, member: Member, names: Sequence[str]) -> list[str]:
        """A pattern finds only the topics that its member may describe."""
        sender = (member.principal, member.client_host.lstrip("/"))
        allows = self.around.authorizer.allows
        return [name for name in names if allows(*sender, Operation.DESCRIBE, Resource.TOPIC, name)]

    def _retarget(self, *, force: bool) -> None:
        image = self.around.image
        if not force and self._checked_offset == image.end_offset:
            return
        self._checked_offset = image.end_offset
        subscriptions = {
            member_id: {topic.topic_id: len(topic.partitions) for topic in topics}
            for member_id, topics in self._subscriptions().items()
        }
        sizes = sorted(
            {each for subscription in subscriptions.values() for each in subscription.items()}
        )
        basis = blake2b(json.encode(sizes), digest_size=16).digest()
        if not force and basis == self._basis:
            return
        self.epoch, self._basis = self.epoch + 1, basis
        self._unwritten[record_key(self.kind, self.group_id)] = json.encode(
            _Stored(self.epoch, basis)
        )
        previous = {member_id: member.target for member_id, member in self.members.items()}
        for member_id, target in ASSIGNORS[self.assignor](subscriptions, previous).items():
            self._put(replace(self.members[member_id], target=tuple(sorted(target))))

    def _put(self, member: Member) -> None:
        key, old = member.member_id, self.members.get(member.member_id)
        if member == old:
            return
        for partition, _ in old.assigned + old.revoking if old else ():
            del self._owners[partition]
        self._owners.update({partition: key for partition, _ in member.assigned + member.revoking})
        self.members[key] = member
        self._unwritten[record_key(MEMBER, self.group_id, key)] = json.encode(member)
        if key not in self._session_ends:
            self.renew_session(member)
        if not member.revoking:
            self._revocation_ends.pop(key, None)
        elif old is None or old.revoking != member.revoking:
            self._revocation_ends[key] = (
                self.around.clock.now() + member.rebalance_timeout_ms / 1000
            )

    def _drop(self, member: Member) -> None:
        self._put(replace(member, assigned=(), revoking=()))
        self.end_step(member)
        del self.members[member.member_id], self._session_ends[member.member_id]
        self._unwritten[record_key(MEMBER, self.group_id, member.member_id)] = None

    def _write(self) -> None:
        entries: list[Entry] = list(self._unwritten.items())
        self._unwritten.clear()
        if entries:
            self.around.write(entries)


def _identity(member: Member) -> tuple[bool, str]:
    return member.instance_id is None, member.instance_id or member.member_id


def _updated(member: Member, request: ConsumerGroupHeartbeatRequest, caller: Caller) -> Member:
    """A heartbeat leaves out what has not changed."""
    names, pattern = request.subscribed_topic_names, request.subscribed_topic_regex
    return replace(
        member,
        rack_id=request.rack_id or member.rack_id,
        client_id=caller.client_id,
        client_host=caller.client_host,
        principal=caller.principal,
        rebalance_timeout_ms=request.rebalance_timeout_ms
        if request.rebalance_timeout_ms >= 0
        else member.rebalance_timeout_ms,
        topics=member.topics if names is None else tuple(sorted(set(names))),
        pattern=member.pattern if pattern is None else pattern,
        assignor=request.server_assignor or member.assignor,
        classic=None,
    )
