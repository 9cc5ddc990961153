"""Members of a group under each protocol. Together they check S12."""

import asyncio
from itertools import count

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import consumer_group_heartbeat as consumer
from floodmark.protocol.messages import heartbeat, join_group, sync_group
from floodmark.sim.coordinated.client import GROUP, LEDGER, TRY_AGAIN, CoordinatedClient
from floodmark.sim.history import Violation
from floodmark.sim.simulation import Simulation

GROUP_ID = "readers"
SESSION_MS = 1200
PAUSE = 0.5


class Ownership:
    def __init__(self) -> None:
        self.names = (f"member-{number}" for number in count())
        self.last_given: dict[int, str] = {}
        self._owners: dict[tuple[int, int], str] = {}

    def note(self, generation: int, member: str, partitions: set[int]) -> None:
        for partition in sorted(partitions):
            if (owner := self._owners.setdefault((generation, partition), member)) != member:
                raise Violation(
                    "S12",
                    f"{owner} and {member} own partition {partition} in generation {generation}",
                )


async def classic_member(sim: Simulation, ownership: Ownership) -> None:
    client, member_id = CoordinatedClient(sim), ""
    instance_id = client.random.choice((None, next(ownership.names)))
    while True:
        request = join_group.JoinGroupRequest(
            group_id=GROUP_ID,
            session_timeout_ms=SESSION_MS,
            rebalance_timeout_ms=SESSION_MS,
            member_id=member_id,
            group_instance_id=instance_id,
            protocol_type="test",
            protocols=[join_group.JoinGroupRequestProtocol(name="any")],
        )
        joined = await client.ask(GROUP, join_group.API, request, timeout=2)
        if joined is None or joined.error_code in TRY_AGAIN:
            await client.back_off()
        elif joined.error_code:
            member_id = (
                joined.member_id if joined.error_code == ErrorCode.MEMBER_ID_REQUIRED else ""
            )
        else:
            member_id = joined.member_id
            if not await _take_part(client, ownership, joined, instance_id):
                member_id = ""


async def _take_part(
    client: CoordinatedClient,
    ownership: Ownership,
    joined: join_group.JoinGroupResponse,
    instance_id: str | None,
) -> bool:
    """Return at the end of the generation; False if the member has died in it."""
    shares = {each.member_id: b"" for each in joined.members}
    for partition in range(len(client.sim.partition_keys(LEDGER)) if shares else 0):
        shares[client.random.choice(list(shares))] += bytes([partition])
    request = sync_group.SyncGroupRequest(
        group_id=GROUP_ID,
        generation_id=joined.generation_id,
        member_id=joined.member_id,
        group_instance_id=instance_id,
        protocol_type=joined.protocol_type,
        protocol_name=joined.protocol_name,
        assignments=[
            sync_group.SyncGroupRequestAssignment(member_id=key, assignment=share)
            for key, share in shares.items()
        ],
    )
    synced = await client.ask(GROUP, sync_group.API, request, timeout=2)
    if synced is None or synced.error_code:
        return True
    ownership.note(joined.generation_id, instance_id or joined.member_id, set(synced.assignment))
    beat = heartbeat.HeartbeatRequest(
        group_id=GROUP_ID,
        generation_id=joined.generation_id,
        member_id=joined.member_id,
        group_instance_id=instance_id,
    )
    while client.random.random() > 0.15:
        await asyncio.sleep(PAUSE)
        if not (answer := await client.ask(GROUP, heartbeat.API, beat)) or answer.error_code:
            return True
    return False


async def consumer_member(sim: Simulation, ownership: Ownership) -> None:
    client = CoordinatedClient(sim)
    while True:
        await _one_membership(client, ownership, next(ownership.names))
        await client.back_off()


async def _one_membership(client: CoordinatedClient, ownership: Ownership, member_id: str) -> None:
    """It ends at the first unanswered request, whose late copy could misreport what it owns."""
    topic_id, epoch, owned = client.sim.partition_keys(LEDGER)[0][0], 0, set[int]()
    while client.random.random() > 0.1:
        request = consumer.ConsumerGroupHeartbeatRequest(
            group_id=GROUP_ID,
            member_id=member_id,
            member_epoch=epoch,
            rebalance_timeout_ms=SESSION_MS,
            subscribed_topic_names=[LEDGER],
            topic_partitions=[
                consumer.RequestTopicPartitions(topic_id=topic_id, partitions=sorted(owned))
            ]
            if owned
            else [],
        )
        authority = await client.authority()
        taken = [each for each in sorted(owned) if ownership.last_given[each] != member_id]
        if (answer := await client.ask(GROUP, consumer.API, request)) is None:
            return
        if answer.error_code in TRY_AGAIN:
            await client.back_off()
            continue
        if answer.error_code or answer.assignment is None:
            return
        trusted = authority is not None and authority == await client.authority()
        if taken and trusted:
            raise Violation(
                "S12", f"partitions {taken} went to others while {member_id} still had them"
            )
        epoch = answer.member_epoch
        given = {index for each in answer.assignment.topic_partitions for index in each.partitions}
        if given - owned and not trusted:
            return
        ownership.last_given.update(dict.fromkeys(given - owned, member_id))
        owned = given
        await asyncio.sleep(PAUSE * client.random.random())
    if client.random.random() < 0.5:
        leaving = consumer.ConsumerGroupHeartbeatRequest(
            group_id=GROUP_ID, member_id=member_id, member_epoch=-1
        )
        await client.ask(GROUP, consumer.API, leaving)
