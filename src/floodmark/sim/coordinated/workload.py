"""Starts the clients of groups and transactions, reads behind them, and judges the outcome."""

from itertools import count

from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.protocol import messages
from floodmark.protocol.batch import Record
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import fetch, offset_commit, offset_fetch
from floodmark.sim import liveness, requests
from floodmark.sim.contents import committed_records, last_values
from floodmark.sim.coordinated.client import GROUP, LEDGER, TRANSACTION, CoordinatedClient
from floodmark.sim.coordinated.members import Ownership, classic_member, consumer_member
from floodmark.sim.coordinated.shares import ShareWorkload
from floodmark.sim.coordinated.transactions import TransactionalProducer
from floodmark.sim.history import Violation
from floodmark.sim.simulation import Simulation
from floodmark.sim.workload import Workload

READ_COMMITTED = 1


class CoordinatedWorkload:
    def __init__(self, sim: Simulation, workload: Workload) -> None:
        self._sim = sim
        self._workload = workload
        self._compacted = sim.random.random() < 0.7
        self._floors: dict[str, int] = {}
        """By group, the last offset whose plain commit was acknowledged."""
        self._offsets_seen: set[tuple[str, int]] = set()
        sim.invariants.watched_topics |= {LEDGER, OFFSETS_TOPIC}
        sim.finish(sim.spawn(self._create_topics()))
        self._producers = [
            TransactionalProducer(sim, workload, name) for name in ("first", "second")
        ]
        member, ownership = sim.random.choice((classic_member, consumer_member)), Ownership()
        self._shares = ShareWorkload(sim, workload)
        work = [
            *(self._shares.keep_working(name) for name in ("first", "second")),
            *(each.run() for each in self._producers),
            *(member(sim, ownership) for _ in range(2)),
        ]
        self._tasks = [
            sim.spawn(each) for each in (*work, self._keep_reading(), self._keep_committing())
        ]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    def check_the_outcome(self) -> None:
        sim = self._sim
        keys = sim.partition_keys(LEDGER) + sim.partition_keys(OFFSETS_TOPIC)
        deadline = sim.now + liveness.DEADLINE
        while self._undecided(keys):
            if sim.now > deadline:
                raise Violation("L5", f"a transaction hangs in {self._undecided(keys)}")
            sim.run_for(0.2)
        liveness.await_recovery(sim)
        sim.finish(sim.spawn(self._read_everything()))

        sim.finish(sim.spawn(self._shares.finish(compacted=self._compacted)), 3 * liveness.DEADLINE)
        contents = [sim.invariants.history(key).contents for key in sim.partition_keys(LEDGER)]
        stored = [record.value for each in contents for record in each.visible.values()]
        for attempt in (attempt for producer in self._producers for attempt in producer.attempts):
            counts = {stored.count(value) for value in attempt.values}
            known = attempt.committed or (attempt.group, attempt.number) in self._offsets_seen
            allowed = (
                [{1}] if known else [{0}, {1}, set()] if attempt.asked_to_commit else [{0}, set()]
            )
            if counts not in allowed or (known and not attempt.asked_to_commit):
                raise Violation("S9", f"{attempt} has its records {sorted(counts)} times")

    def _undecided(self, keys: list[PartitionKey]) -> list[str]:
        replicas = (
            machine.replicas.get(key) for machine in self._sim.machines.values() for key in keys
        )
        return [each.name for each in replicas if each and each.stable_offset < each.log.end_offset]

    async def _create_topics(self) -> None:
        client = CoordinatedClient(self._sim)
        settings = {
            "segment.bytes": "1024",
            "cleanup.policy": "compact" if self._compacted else "delete",
        }
        await client.wire.ask_anyone(
            messages.CREATE_TOPICS, requests.new_topic(LEDGER, 2, settings), 5
        )
        for kind in (GROUP, TRANSACTION):
            await client.coordinator(kind)

    async def _read(
        self, client: CoordinatedClient, broker: int, key: PartitionKey, offset: int
    ) -> tuple[list[Record], int]:
        wanted = fetch.FetchPartition(
            partition=key[1],
            fetch_offset=offset,
            partition_max_bytes=client.random.choice((300, 9000)),
        )
        request = fetch.FetchRequest(
            isolation_level=READ_COMMITTED,
            topics=[fetch.FetchTopic(topic_id=key[0], partitions=[wanted])],
        )
        response = await client.wire.request(broker, fetch.API, request, 0.5)
        if response is None or not (answer := response.responses[0].partitions[0]).records:
            return [], offset
        records, end = committed_records(answer, offset)
        self._sim.invariants.history(key).contents.check_read(
            offset, end, records, compacted=self._compacted
        )
        return records, end

    async def _keep_reading(self) -> None:
        client, positions = CoordinatedClient(self._sim), dict[PartitionKey, int]()
        while True:
            await self._workload.pause(0.8)
            key = client.random.choice(self._sim.partition_keys(LEDGER))
            broker = client.random.choice(
                self._sim.image.topics[key[0]].partitions[key[1]].replicas
            )
            offset = positions.get(key, 0) if client.random.random() < 0.8 else 0
            positions[key] = (await self._read(client, broker, key, offset))[1]
            await self._check_offsets(client)

    async def _read_everything(self) -> None:
        client = CoordinatedClient(self._sim)
        for key in self._sim.partition_keys(LEDGER):
            expected = self._sim.invariants.history(key).contents.last_values()
            for broker in self._sim.image.topics[key[0]].partitions[key[1]].replicas:
                records, offset = list[Record](), 0
                while (
                    replica := self._sim.machines[broker].replicas.get(key)
                ) and offset < replica.log.end_offset:
                    found, offset = await self._read(client, broker, key, offset)
                    records += found
                if replica and last_values(records) != expected:
                    raise Violation(
                        "S13",
                        f"{replica.name} on {broker} ends with other values than were written",
                    )
        while not await self._check_offsets(client):
            await client.back_off()

    async def _keep_committing(self) -> None:
        client, group = CoordinatedClient(self._sim), "plain-0"
        for number in count(1):
            await self._workload.pause(1.0)
            offset = offset_commit.OffsetCommitRequestPartition(committed_offset=number)
            topics = [offset_commit.OffsetCommitRequestTopic(name=LEDGER, partitions=[offset])]
            answer = await client.ask(
                GROUP,
                offset_commit.API,
                offset_commit.OffsetCommitRequest(group_id=group, topics=topics),
                9,
            )
            if answer is None:
                # This request could still arrive, and would rightly undo a later one.
                group = f"plain-{number}"
            elif answer.topics[0].partitions[0].error_code:
                await client.back_off()
            else:
                self._floors[group] = number

    async def _check_offsets(self, client: CoordinatedClient) -> bool:
        """S11. Return whether every offset could be read."""
        authority = await client.authority()
        floors = self._floors | {each.name: each.committed_offset for each in self._producers}
        topics = [offset_fetch.OffsetFetchRequestTopics(name=LEDGER, partition_indexes=[0])]
        groups = [
            offset_fetch.OffsetFetchRequestGroup(group_id=group, topics=topics) for group in floors
        ]
        response = await client.ask(
            GROUP,
            offset_fetch.API,
            offset_fetch.OffsetFetchRequest(groups=groups, require_stable=True),
            9,
        )
        if response is None or authority is None or authority != await client.authority():
            await client.back_off()
            return False
        found = {
            each.group_id: each.topics[0].partitions[0].committed_offset
            for each in response.groups
            if not each.error_code and not each.topics[0].partitions[0].error_code
        }
        for group, offset in found.items():
            if offset < floors[group]:
                raise Violation(
                    "S11", f"group {group} had committed {floors[group]}, but is at {offset}"
                )
        self._offsets_seen.update(found.items())
        return len(found) == len(floors)
