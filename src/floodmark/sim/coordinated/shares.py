"""A share group's members, and S17: no record is dropped, and none returns once it is accepted."""

from floodmark.config.describe import ResourceType
from floodmark.protocol import messages
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import share_acknowledge, share_fetch, share_group_heartbeat
from floodmark.protocol.shares import (
    OPENING,
    Acknowledgement,
)
from floodmark.sim import liveness, requests
from floodmark.sim.coordinated.client import GROUP, LEDGER, CoordinatedClient
from floodmark.sim.history import Violation
from floodmark.sim.simulation import Simulation
from floodmark.sim.workload import Workload

GROUP_ID = "workers"
MAX_ATTEMPTS = 10
SETTINGS = {
    "share.auto.offset.reset": "earliest",
    "share.isolation.level": "read_committed",
    "share.record.lock.duration.ms": 1000,
    "share.delivery.count.limit": MAX_ATTEMPTS,
}


class ShareWorkload:
    def __init__(self, sim: Simulation, workload: Workload) -> None:
        self._sim, self._workload = sim, workload
        self._keys = sim.partition_keys(LEDGER)
        self._given_up: set[tuple[PartitionKey, int]] = set()
        """The records that a member has tried to accept, or that had their last attempt."""
        self._confirmed: set[tuple[PartitionKey, int]] = set()
        sim.finish(sim.spawn(self._create_group()))

    async def keep_working(self, member_id: str) -> None:
        client = CoordinatedClient(self._sim)
        while True:
            await self._workload.pause(0.6)
            await self._work(client, member_id, client.random.choice(self._keys), is_careless=True)

    async def finish(self, *, compacted: bool) -> None:
        client, deadline = CoordinatedClient(self._sim), self._sim.now + liveness.DEADLINE
        for key in self._keys:
            visible = self._sim.invariants.history(key).contents.visible
            needed = list(visible)
            if compacted:
                # Compaction may remove any record but the last of its key, and that if it deletes.
                latest = {each.key: each for each in visible.values()}
                needed = [each.offset for each in latest.values() if each.value is not None]
            while missing := [each for each in needed if (key, each) not in self._given_up]:
                if self._sim.now > deadline:
                    raise Violation("S17", f"offsets {missing} of partition {key[1]} were dropped")
                await self._work(client, "last", key, is_careless=False)
                await client.back_off()

    async def _create_group(self) -> None:
        client = CoordinatedClient(self._sim)
        settings = requests.setting_change(ResourceType.GROUP, GROUP_ID, SETTINGS)
        await client.wire.ask_anyone(messages.INCREMENTAL_ALTER_CONFIGS, settings, 5)
        join = share_group_heartbeat.ShareGroupHeartbeatRequest(
            group_id=GROUP_ID, member_id="first", subscribed_topic_names=[LEDGER]
        )
        while (
            not (reply := await client.ask(GROUP, share_group_heartbeat.API, join))
            or reply.error_code
        ):
            await client.back_off()
        await client.back_off()

    async def _work(
        self, client: CoordinatedClient, member_id: str, key: PartitionKey, *, is_careless: bool
    ) -> None:
        broker = client.random.choice(self._sim.image.topics[key[0]].partitions[key[1]].replicas)
        leader = self._sim.image.topics[key[0]].partitions[key[1]].leader
        # Mostly the leader, and sometimes a replica that may still take itself for it.
        broker = leader if leader >= 0 and client.random.random() < 0.8 else broker
        if not (offsets := await self._acquire(client, broker, member_id, key)):
            return
        kinds = [Acknowledgement.ACCEPT, Acknowledgement.ACCEPT, Acknowledgement.RELEASE, None]
        chosen = {
            each: client.random.choice(kinds if is_careless else kinds[:1]) for each in offsets
        }
        accepted = {(key, each) for each, kind in chosen.items() if kind == Acknowledgement.ACCEPT}
        self._given_up |= accepted
        batches = [
            share_acknowledge.AcknowledgementBatch(
                first_offset=each, last_offset=each, acknowledge_types=[kind]
            )
            for each, kind in chosen.items()
            if kind is not None
        ]
        partition = share_acknowledge.AcknowledgePartition(
            partition_index=key[1], acknowledgement_batches=batches
        )
        request = share_acknowledge.ShareAcknowledgeRequest(
            group_id=GROUP_ID,
            member_id=member_id,
            share_session_epoch=1,
            topics=[share_acknowledge.AcknowledgeTopic(topic_id=key[0], partitions=[partition])],
        )
        reply = await client.wire.request(broker, share_acknowledge.API, request, 1.0)
        if reply and not reply.error_code and not reply.responses[0].partitions[0].error_code:
            self._confirmed |= accepted

    async def _acquire(
        self, client: CoordinatedClient, broker: int, member_id: str, key: PartitionKey
    ) -> list[int]:
        wanted = share_fetch.FetchPartition(partition_index=key[1])
        request = share_fetch.ShareFetchRequest(
            group_id=GROUP_ID,
            member_id=member_id,
            share_session_epoch=OPENING,
            max_wait_ms=200,
            max_records=(count := client.random.choice((1, 5, 50))),
            batch_size=count,
            topics=[share_fetch.FetchTopic(topic_id=key[0], partitions=[wanted])],
        )
        confirmed = set(self._confirmed)
        reply = await client.wire.request(broker, share_fetch.API, request, 1.0)
        answers = [
            each for topic in (reply.responses if reply else ()) for each in topic.partitions
        ]
        offsets = []
        for span in (span for each in answers for span in each.acquired_records):
            for offset in range(span.first_offset, span.last_offset + 1):
                if (key, offset) in confirmed:
                    raise Violation(
                        "S17", f"offset {offset} of partition {key[1]} came after its acceptance"
                    )
                if span.delivery_count >= MAX_ATTEMPTS:
                    self._given_up.add((key, offset))
                offsets.append(offset)
        return offsets
