"""C3: one member's way to its target. It gets a partition only after its last owner let go."""

from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from floodmark.config.security import ANONYMOUS
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.runtime.marks import Mark

JOINING, LEAVING, AWAY = 0, -1, -2
"""Member epochs with a meaning. A static member that is away keeps its partitions."""

Held = tuple[tuple[PartitionKey, int], ...]
"""Partitions, each with the member epoch at which it was assigned."""


class ClassicDetails(Struct, frozen=True):
    session_timeout_ms: int
    protocols: dict[str, bytes]


class Member(Struct, frozen=True, omit_defaults=True):
    member_id: str
    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    principal: str = ANONYMOUS
    rebalance_timeout_ms: int = 0
    topics: tuple[str, ...] = ()
    pattern: str = ""
    assignor: str | None = None
    epoch: int = JOINING
    previous_epoch: int = JOINING
    target: tuple[PartitionKey, ...] = ()
    assigned: Held = ()
    revoking: Held = ()
    classic: ClassicDetails | None = None
    """Set for a member that speaks the classic protocol."""

    @property
    def partitions(self) -> list[PartitionKey]:
        return [key for key, _ in self.assigned]

    def is_settled(self, group_epoch: int) -> bool:
        complete = len(self.assigned) == len(self.target) and not self.revoking
        return self.epoch == group_epoch and complete

    def check_epoch(self, epoch: int, owned: Collection[PartitionKey] | None) -> None:
        if epoch in (JOINING, self.epoch):
            return
        # Its last answer may have been lost, which does no harm if it has given up what it must.
        harmless = owned is not None and {*owned} <= {*self.partitions}
        if epoch != self.previous_epoch or epoch > self.epoch or not harmless:
            message = f"The member's epoch is {self.epoch}, not {epoch}: it must join again."
            raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def reconcile(
    member: Member,
    group_epoch: int,
    owned: Collection[PartitionKey] | None,
    is_free: Callable[[PartitionKey], bool],
) -> Member:
    """`owned` is what the member says it has; None if that has not changed."""
    target, assigned = set(member.target), dict(member.assigned)
    kept = tuple((key, epoch) for key, epoch in member.assigned if key in target)
    lost = tuple((key, epoch) for key, epoch in member.assigned if key not in target)

    def still_owns(held: Held) -> bool:
        return any(owned is None or key in owned for key, _ in held)

    if still_owns(member.revoking):
        return member
    if still_owns(lost):
        Mark.C3_PARTITIONS_REVOKED.reach()
        return replace(member, assigned=kept, revoking=lost)
    gained = tuple(
        (key, group_epoch) for key in member.target if key not in assigned and is_free(key)
    )
    previous = member.previous_epoch if member.epoch == group_epoch else member.epoch
    return replace(
        member, epoch=group_epoch, previous_epoch=previous, assigned=kept + gained, revoking=()
    )
