"""The producers and consumers of a random run."""

import asyncio
from itertools import count

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import init_producer_id, list_offsets
from floodmark.protocol.offset_queries import LATEST
from floodmark.runtime.tasks import Signal
from floodmark.sim.clients import ALL_REPLICAS, WireClient
from floodmark.sim.history import Violation
from floodmark.sim.operator import TOPIC
from floodmark.sim.plan import Plan
from floodmark.sim.simulation import Simulation

RETRY_DELAY = 0.15


class Workload:
    def __init__(self, sim: Simulation, plan: Plan) -> None:
        self.acknowledged_writes = self.committed_transactions = 0
        self._sim = sim
        self._racks = sorted({*plan.racks.values()})
        self._random = sim.random
        self._numbers = count()
        self._producer_ids: set[int] = set()
        self._hurry = Signal()
        self._tasks: list[asyncio.Task[None]] = []
        self._clients: list[WireClient] = []

    def start(self) -> None:
        others = [
            self._write_once_each(self._client(), acks)
            for acks in self._random.choice(((1,), (1, ALL_REPLICAS), (ALL_REPLICAS,)))
        ]
        work = [self._write_idempotently(self._client()), self._read(self._client()), *others]
        self._tasks = [self._sim.spawn(each) for each in work]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        for client in self._clients:
            client.close()

    def hurry(self) -> None:
        """Write now: faults do their harm to what is in flight."""
        self._hurry.notify()

    async def write(self, client: WireClient, key: PartitionKey, acks: int, timeout: float) -> bool:
        if (leader := await client.find_leader(key)) is None:
            return False
        written = await client.produce(leader[0], key, client.batch(self._values()), acks, timeout)
        self.acknowledged_writes += written.acknowledged and acks == ALL_REPLICAS
        return written.acknowledged

    def _client(self) -> WireClient:
        self._clients.append(self._sim.new_client())
        return self._clients[-1]

    def _values(self) -> list[bytes]:
        size, records = self._random.choice((1, 1, 200)), self._random.choice((1, 1, 3))
        return [str(next(self._numbers)).encode().ljust(size) for _ in range(records)]

    async def pause(self, longest: float) -> None:
        await self._hurry.wait(self._random.uniform(0, longest))

    async def _next_partition(self, longest_pause: float) -> PartitionKey:
        """Half of the work goes to the first partition, at which most faults are aimed too."""
        while True:
            await self.pause(longest_pause)
            if keys := self._sim.partition_keys(TOPIC):
                return self._random.choice((keys[0], self._random.choice(keys)))

    async def _write_once_each(self, client: WireClient, acks: int) -> None:
        while True:
            key = await self._next_partition(0.7)
            await self.write(client, key, acks, self._random.choice((0.3, 6)))

    async def _write_idempotently(self, client: WireClient) -> None:
        sequences: dict[PartitionKey, int] = {}
        producer_id = await self._new_producer_id(client)
        while True:
            key, values = await self._next_partition(0.5), self._values()
            batch = client.batch(values, producer_id, sequences.get(key, 0))
            if await self._deliver(client, key, batch):
                self.acknowledged_writes += 1
                sequences[key] = sequences.get(key, 0) + len(values)
            else:
                producer_id, sequences = await self._new_producer_id(client), {}

    async def _deliver(self, client: WireClient, key: PartitionKey, batch: bytes) -> bool:
        floor = self._sim.invariants.history(key).acknowledged_offset
        while self._sim.image.partition(key):
            if leader := await client.find_leader(key):
                written = await client.produce(leader[0], key, batch, ALL_REPLICAS, 0.4, floor)
                if written.error in (ErrorCode.NONE, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER):
                    return written.acknowledged
            await asyncio.sleep(RETRY_DELAY)
        return False

    async def _new_producer_id(self, client: WireClient) -> int:
        request = init_producer_id.InitProducerIdRequest(transactional_id=None)
        while (answer := await client.ask_anyone(init_producer_id.API, request, 1)).error_code:
            await asyncio.sleep(RETRY_DELAY)
        if answer.producer_id in self._producer_ids:
            raise Violation("S1", f"producer id {answer.producer_id} was given out twice")
        self._producer_ids.add(answer.producer_id)
        return answer.producer_id

    async def _read(self, client: WireClient) -> None:
        positions: dict[PartitionKey, int] = {}
        while True:
            key = await self._next_partition(1.0)
            partition = self._sim.image.partition(key)
            assert partition is not None
            broker, rack = self._random.choice(partition.replicas), self._random.choice(self._racks)
            answer, records = await client.fetch(broker, key, positions.get(key, 0), 0.2, rack)
            if answer is not None and answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                positions[key] = answer.log_start_offset
            elif records:
                positions[key] = records[-1][0] + 1
            await self._ask_for_the_end(client, key)

    async def _ask_for_the_end(self, client: WireClient, key: PartitionKey) -> None:
        topic, partition = self._sim.image.topics.get(key[0]), self._sim.image.partition(key)
        if topic is None or partition is None or partition.leader not in client.brokers:
            return
        floor = self._sim.invariants.history(key).acknowledged_offset
        wanted = list_offsets.ListOffsetsPartition(
            partition_index=key[1], current_leader_epoch=partition.leader_epoch, timestamp=LATEST
        )
        topics = [list_offsets.ListOffsetsTopic(name=topic.name, partitions=[wanted])]
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics)
        response = await client.request(partition.leader, list_offsets.API, request, 0.3)
        # The request names the topic, and another of that name may have taken its place.
        if response is not None and self._sim.image.partition(key) == partition:
            [answer] = response.topics[0].partitions
            if not answer.error_code and topic.name not in self._sim.reused_names:
                self._sim.invariants.told_latest(key, answer.offset, floor)
