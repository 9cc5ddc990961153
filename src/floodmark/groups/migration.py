"""C9: changes a live group's protocol. Its members keep their partitions and their generation."""

from msgspec.structs import replace

from floodmark.groups.classic import members as classic
from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.consumer.classic_members import assignment_of, keys_of, with_profile
from floodmark.groups.consumer.classic_protocol import read_assignment, read_subscription
from floodmark.groups.consumer.group import ConsumerGroup
from floodmark.groups.consumer.members import Member
from floodmark.groups.group import CONSUMER_PROTOCOL, STABLE, Group
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey

STANDARD_ASSIGNORS = ("range", "roundrobin", "sticky", "cooperative-sticky")
"""librdkafka passes data with some of these, but does not need it."""


def upgraded(old: ClassicGroup) -> ConsumerGroup:
    """Nothing is stored until the new group's first change is."""

    def refusal(reason: str) -> ApiError:
        message = f"Group {old.group_id} cannot take up the consumer protocol: {reason}."
        return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)

    if old.around.config.group_consumer_migration_policy not in ("bidirectional", "upgrade"):
        raise refusal("group.consumer.migration.policy forbids it")
    if old.protocol_type != CONSUMER_PROTOCOL:
        raise refusal("its members are not consumers")
    members = []
    owned: dict[PartitionKey, str] = {}
    for profile in (each.profile for each in old.members.values()):
        try:
            assignment = read_assignment(profile.assignment)
            subscription = read_subscription(next(iter(profile.protocols.values())))
        except ApiError:
            raise refusal("a member's metadata is not a consumer's") from None
        if assignment.user_data and old.protocol not in STANDARD_ASSIGNORS:
            raise refusal("its assignor passes data of its own")
        keys = keys_of(old.around.image, assignment.assigned)
        member = Member(
            profile.member_id,
            profile.instance_id,
            epoch=old.generation,
            target=tuple(keys),
            assigned=tuple((key, old.generation) for key in keys),
        )
        members.append(with_profile(member, profile))
        owned |= dict.fromkeys(keys_of(old.around.image, subscription.owned), profile.member_id)
    keys = [key for each in members for key in each.partitions]
    if len(set(keys)) < len(keys):
        raise refusal("its assignor gives a partition to several members")
    # Between the two rounds of a cooperative rebalance, a partition that moves is in nobody's
    # assignment, and its owner may still be reading it.
    moving = sorted(owned.keys() - keys)
    for place, member in enumerate(members):
        held = tuple((key, old.generation) for key in moving if owned[key] == member.member_id)
        members[place] = replace(member, revoking=held)
    new = ConsumerGroup(old.group_id, old.around)
    new.take_over(old.generation, members, old.tombstones())
    return new


def downgraded(old: Group) -> ClassicGroup | None:
    """Once only classic members are left, and all have settled, they assign for themselves."""
    if not isinstance(old, ConsumerGroup):
        return None
    allowed = old.around.config.group_consumer_migration_policy in ("bidirectional", "downgrade")
    if not (allowed and all(each.classic for each in old.members.values())):
        return None
    if old.state != STABLE or old.awaits_a_step:
        return None
    new, now = ClassicGroup(old.group_id, old.around), old.around.clock.now()
    for member in old.members.values():
        assert member.classic is not None
        profile = classic.Profile(
            member.member_id,
            member.instance_id,
            member.client_id,
            member.client_host,
            member.classic.session_timeout_ms,
            member.rebalance_timeout_ms,
            member.classic.protocols,
            assignment_of(old.around.image, member),
        )
        new.members.add(classic.Member(profile, now))
    new.generation = old.epoch
    new.protocol_type = CONSUMER_PROTOCOL
    new.protocol = new.members.vote()
    new.stabilise(old.tombstones())
    new.rebalance()
    return new
