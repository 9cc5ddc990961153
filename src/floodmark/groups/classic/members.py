"""The members of a classic group, and the protocols that they share."""

import asyncio
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from msgspec import Struct

from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.join_group import JoinGroupResponse
from floodmark.protocol.messages.sync_group import SyncGroupResponse


class Profile(Struct):
    """What is stored of a member."""

    member_id: str
    instance_id: str | None
    client_id: str
    client_host: str
    session_timeout_ms: int
    rebalance_timeout_ms: int
    protocols: dict[str, bytes]
    """In order of preference."""
    assignment: bytes = b""


@dataclass(slots=True, eq=False)
class Member:
    profile: Profile
    heard_at: float
    joining: "asyncio.Future[JoinGroupResponse] | None" = None
    syncing: "asyncio.Future[SyncGroupResponse] | None" = None
    owes_sync: bool = False

    @property
    def expires_at(self) -> float:
        # A member that waits for an answer sends no heartbeats.
        waiting = self.joining is not None or self.syncing is not None
        return inf if waiting else self.heard_at + self.profile.session_timeout_ms / 1000

    def answer_join(self, response: JoinGroupResponse, now: float) -> None:
        if self.joining is not None:
            if not self.joining.done():
                self.joining.set_result(response)
            self.joining, self.heard_at = None, now

    def answer_sync(self, response: SyncGroupResponse, now: float) -> None:
        if self.syncing is not None:
            if not self.syncing.done():
                self.syncing.set_result(response)
            self.syncing, self.heard_at = None, now

    def fail(self, error: ErrorCode, now: float) -> None:
        self.answer_join(JoinGroupResponse(error_code=error, member_id=self.profile.member_id), now)
        self.answer_sync(SyncGroupResponse(error_code=error), now)


class Members(dict[str, Member]):
    """By member id, oldest first."""

    def __init__(self) -> None:
        super().__init__()
        self.by_instance: dict[str, Member] = {}

    def add(self, member: Member) -> None:
        self[member.profile.member_id] = member
        if member.profile.instance_id is not None:
            self.by_instance[member.profile.instance_id] = member

    def remove(self, member: Member) -> None:
        del self[member.profile.member_id]
        if member.profile.instance_id is not None:
            del self.by_instance[member.profile.instance_id]

    def find(self, member_id: str, instance_id: str | None) -> Member:
        member = self.get(member_id) if instance_id is None else self.by_instance.get(instance_id)
        if member is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        if member.profile.member_id != member_id:
            raise ApiError(ErrorCode.FENCED_INSTANCE_ID)
        return member

    def shared_protocols(self, among: Iterable[str]) -> list[str]:
        return [
            name for name in among if all(name in each.profile.protocols for each in self.values())
        ]

    def vote(self) -> str:
        """Each member votes for the first of its protocols that all have."""
        shared = self.shared_protocols(next(iter(self.values())).profile.protocols)
        votes = Counter(
            next(name for name in each.profile.protocols if name in shared)
            for each in self.values()
        )
        return votes.most_common(1)[0][0]


def topics_in(subscription: bytes) -> list[str] | None:
    """Read the topics from a consumer's metadata, which every version of it begins with."""
    topics, position = [], 6
    try:
        for _ in range(struct.unpack_from(">2xI", subscription)[0]):
            [length] = struct.unpack_from(">H", subscription, position)
            topics.append(struct.unpack_from(f">{length}s", subscription, position + 2)[0].decode())
            position += 2 + length
    except (struct.error, UnicodeDecodeError):
        return None
    return topics
