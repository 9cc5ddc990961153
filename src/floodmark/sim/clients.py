"""Clients inside the simulation. They speak the wire protocol, and report to the invariants."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from floodmark.network.client import Client, Unreachable
from floodmark.protocol.batch import (
    build_batch,
    is_intact,
    read_header,
    read_records,
    split_batches,
)
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import fetch, metadata, produce
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.world import Address
from floodmark.sim.history import Batch
from floodmark.sim.invariants import Invariants
from floodmark.sim.machine import host_of
from floodmark.sim.network import SimulatedNetwork

BROKER_PORT, CONTROLLER_PORT = 9092, 9093
RETRY_DELAY = 0.05
ALL_REPLICAS = -1


@dataclass(frozen=True, slots=True)
class Written:
    error: int
    offset: int = -1

    @property
    def acknowledged(self) -> bool:
        return not self.error


class WireClient:
    """One connection to each broker, as a real client has."""

    def __init__(
        self, network: SimulatedNetwork, random: Random, brokers: list[int], invariants: Invariants
    ) -> None:
        self.random = random
        self.brokers = brokers
        self.invariants = invariants
        self.clock = network.loop
        self._clients = {
            broker: Client(network, Address(host_of(broker), BROKER_PORT)) for broker in brokers
        }

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    async def request(
        self,
        broker: int,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        version: int | None = None,
    ) -> Response | None:
        try:
            return await self._clients[broker].request(api, request, timeout, version)
        except Unreachable:
            return None

    async def ask_anyone(
        self, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response:
        while True:
            response = await self.request(self.random.choice(self.brokers), api, request, timeout)
            if response is not None:
                return response
            await asyncio.sleep(RETRY_DELAY)

    async def find_leader(self, key: PartitionKey) -> tuple[int, int] | None:
        """Return a leader and its epoch as any one broker, however stale, sees them."""
        request = metadata.MetadataRequest(topics=[metadata.MetadataRequestTopic(topic_id=key[0])])
        [topic] = (await self.ask_anyone(metadata.API, request, 0.5)).topics
        for partition in topic.partitions:
            if partition.partition_index == key[1] and not partition.error_code:
                return partition.leader_id, partition.leader_epoch
        return None

    def batch(self, values: Sequence[bytes], producer_id: int = -1, sequence: int = -1) -> bytes:
        return bytes(
            build_batch(
                values,
                self.clock.wall_milliseconds(),
                producer_id=producer_id,
                producer_epoch=min(producer_id, 0),
                base_sequence=sequence,
            )
        )

    async def produce(
        self,
        broker: int,
        key: PartitionKey,
        batch: bytes,
        acks: int,
        timeout: float,
        floor: int | None = None,
    ) -> Written:
        """Try once. A retry passes the acknowledged offset that held before its first try."""
        if floor is None:
            floor = self.invariants.history(key).acknowledged_offset
        data = produce.PartitionProduceData(index=key[1], records=batch)
        request = produce.ProduceRequest(
            acks=acks,
            timeout_ms=round(timeout * 1000),
            topic_data=[produce.TopicProduceData(topic_id=key[0], partition_data=[data])],
        )
        response = await self.request(broker, produce.API, request, timeout + 0.5)
        if response is None:
            return Written(ErrorCode.REQUEST_TIMED_OUT)
        [answer] = response.responses[0].partition_responses
        if acks == ALL_REPLICAS and not answer.error_code:
            self.invariants.acknowledged(
                key, answer.base_offset, read_header(batch).checksum, floor
            )
        return Written(answer.error_code, answer.base_offset)

    async def fetch(
        self, broker: int, key: PartitionKey, offset: int, wait: float = 0, rack: str = ""
    ) -> tuple[fetch.PartitionData | None, list[tuple[int, bytes | None]]]:
        """Read once as a consumer. Return the answer, and the offsets and values in it."""
        wanted = fetch.FetchPartition(
            partition=key[1], fetch_offset=offset, partition_max_bytes=65536
        )
        request = fetch.FetchRequest(
            max_wait_ms=round(wait * 1000),
            min_bytes=1,
            rack_id=rack,
            topics=[fetch.FetchTopic(topic_id=key[0], partitions=[wanted])],
        )
        response = await self.request(broker, fetch.API, request, wait + 0.5)
        if response is None or not response.responses:
            return None, []
        [answer], values = response.responses[0].partitions, []
        assert isinstance(answer.records, memoryview)
        for header, batch in split_batches(answer.records):
            self.invariants.consumed(key, Batch.of(header), is_intact=is_intact(header, batch))
            values += [(each.offset, each.value) for each in read_records(header, batch)]
        return answer, [each for each in values if each[0] >= offset]
