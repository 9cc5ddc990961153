"""C9: the requests of classic members in a group under the consumer protocol.

Such a member's generation is its epoch. It is told to join again whenever the coordinator has
something else for it, and then reports what it owns and gets its assignment. It never leads.
"""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from floodmark.groups.classic.group import FIRST_VERSION_THAT_JOINS_TWICE, profile_of
from floodmark.groups.classic.members import Profile
from floodmark.groups.consumer.classic_protocol import (
    TopicPartitions,
    read_subscription,
    write_assignment,
)
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.consumer.members import JOINING, ClassicDetails, Member
from floodmark.groups.group import CONSUMER_PROTOCOL, Caller
from floodmark.metadata.image import Image
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from floodmark.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


class ClassicMembers:
    def __init__(self, group: ConsumerGroup) -> None:
        self._group = group

    def join(
        self, request: JoinGroupRequest, caller: Caller, reply: "asyncio.Future[JoinGroupResponse]"
    ) -> None:
        group, profile = self._group, profile_of(request, caller, self._group.around.random)
        shared = set(profile.protocols)
        for details in (each.classic for each in group.members.values()):
            shared &= set(details.protocols) if details else shared
        if request.protocol_type != CONSUMER_PROTOCOL or not shared:
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        protocol, metadata = next(iter(profile.protocols.items()))
        owned = keys_of(group.around.image, read_subscription(metadata).owned)
        is_dynamic = profile.instance_id is None
        if (
            not request.member_id
            and is_dynamic
            and caller.version >= FIRST_VERSION_THAT_JOINS_TWICE
        ):
            error = ErrorCode.MEMBER_ID_REQUIRED
            reply.set_result(JoinGroupResponse(error_code=error, member_id=profile.member_id))
            return
        if request.member_id and not is_dynamic:
            before = group.find(profile.member_id, profile.instance_id)
        else:
            before = group.admit(profile.member_id, profile.instance_id, is_classic=True)
        member = group.advance(before, with_profile(before, profile), set(owned))
        group.await_step(member, renew=True)
        reply.set_result(
            JoinGroupResponse(
                generation_id=member.epoch,
                protocol_type=CONSUMER_PROTOCOL,
                protocol_name=protocol,
                member_id=member.member_id,
            )
        )

    def sync(self, request: SyncGroupRequest, reply: "asyncio.Future[SyncGroupResponse]") -> None:
        member, details = self._current(
            request.member_id, request.group_instance_id, request.generation_id
        )
        protocol = next(iter(details.protocols))
        if request.protocol_type not in (None, CONSUMER_PROTOCOL) or request.protocol_name not in (
            None,
            protocol,
        ):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        self._group.end_step(member)
        reply.set_result(
            SyncGroupResponse(
                protocol_type=CONSUMER_PROTOCOL,
                protocol_name=protocol,
                assignment=assignment_of(self._group.around.image, member),
            )
        )

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> ErrorCode:
        self._current(member_id, instance_id, generation)
        if not self._group.has_news_for(member_id):
            return ErrorCode.NONE
        self._group.await_step(self._group.members[member_id], renew=False)
        return ErrorCode.REBALANCE_IN_PROGRESS

    def _current(
        self, member_id: str, instance_id: str | None, generation: int
    ) -> tuple[Member, ClassicDetails]:
        member = self._group.find(member_id, instance_id)
        if member.classic is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        if generation != member.epoch:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION)
        self._group.renew_session(member)
        return member, member.classic


def with_profile(member: Member, profile: Profile) -> Member:
    subscription = read_subscription(next(iter(profile.protocols.values())))
    return replace(
        member,
        rack_id=subscription.rack_id,
        client_id=profile.client_id,
        client_host=profile.client_host,
        rebalance_timeout_ms=profile.rebalance_timeout_ms,
        topics=tuple(sorted(set(subscription.topics))),
        pattern="",
        assignor=None,
        epoch=max(member.epoch, JOINING),
        classic=ClassicDetails(profile.session_timeout_ms, profile.protocols),
    )


def keys_of(image: Image, partitions: Iterable[TopicPartitions]) -> list[PartitionKey]:
    return [
        (topic.topic_id, index)
        for each in partitions
        if (topic := image.topics_by_name.get(each.topic))
        for index in each.partitions
    ]


def assignment_of(image: Image, member: Member) -> bytes:
    by_topic: dict[str, list[int]] = {}
    for topic_id, index in sorted(member.partitions):
        if topic := image.topics.get(topic_id):
            by_topic.setdefault(topic.name, []).append(index)
    return write_assignment(by_topic)
