"""A transactional producer, under either protocol. Each transaction also commits an offset."""

import asyncio
from dataclasses import dataclass, field

from floodmark.protocol.batch import TRANSACTIONAL, build_batch
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    end_txn,
    init_producer_id,
    produce,
    txn_offset_commit,
)
from floodmark.sim.coordinated.client import (
    GROUP,
    LEDGER,
    RETRY_DELAY,
    TRANSACTION,
    TRY_AGAIN,
    CoordinatedClient,
)
from floodmark.sim.simulation import Simulation
from floodmark.sim.workload import Workload

TIMEOUT_MS = 1500
KEYS = (b"a", b"b", b"c", b"d", b"e", b"f")
PRODUCE_ATTEMPTS = 4


@dataclass(slots=True)
class Attempt:
    group: str
    number: int
    values: list[bytes] = field(default_factory=list)
    asked_to_commit: bool = False
    committed: bool = False


class Failed(Exception):
    pass


class TransactionalProducer(CoordinatedClient):
    def __init__(self, sim: Simulation, workload: Workload, name: str) -> None:
        super().__init__(sim)
        self.name = name
        self.attempts: list[Attempt] = []
        self.committed_offset = -1
        self._workload = workload
        self._raises_epochs = self.random.random() < 0.5
        self._id = name
        self._producer = (-1, -1)
        self._sequences: dict[PartitionKey, int] = {}

    async def run(self) -> None:
        while True:
            await self._initialise()
            try:
                while True:
                    await self._workload.pause(0.4)
                    await self._transact()
            except Failed:
                # Under the first protocol, only a new epoch makes late requests harmless.
                await self.back_off()

    async def _initialise(self) -> None:
        # Now and then two producers share an id, and fence each other.
        self._id = self.random.choice((self.name, self.name, self.name, "shared"))
        request = init_producer_id.InitProducerIdRequest(
            transactional_id=self._id, transaction_timeout_ms=TIMEOUT_MS
        )
        while (
            not (answer := await self.ask(TRANSACTION, init_producer_id.API, request))
            or answer.error_code
        ):
            await self.back_off()
        self._producer, self._sequences = (answer.producer_id, answer.producer_epoch), {}

    async def _transact(self) -> None:
        self.attempts.append(attempt := Attempt(self.name, len(self.attempts)))
        try:
            for key in self.random.choices(
                self.sim.partition_keys(LEDGER), k=self.random.randint(1, 3)
            ):
                await self._write(attempt, key)
            await self._commit_offset(attempt)
        except Failed:
            await self._end(commit=False)
            raise
        if self.random.random() < 0.05:
            await asyncio.sleep(1.5 * TIMEOUT_MS / 1000)
        attempt.asked_to_commit = self.random.random() < 0.7
        await self._end(commit=attempt.asked_to_commit)
        if attempt.asked_to_commit:
            attempt.committed, self.committed_offset = True, attempt.number
            self._workload.committed_transactions += 1

    async def _write(self, attempt: Attempt, key: PartitionKey) -> None:
        # A write without its partition added is what a late one looks like to the leader.
        if not self._raises_epochs and self.random.random() > 0.03:
            await self._add_partition(key)
        attempt.values.append(
            value := f"{self.name} {attempt.number} {len(attempt.values)}".encode().ljust(100)
        )
        values = [value, *([None] if self.random.random() < 0.3 else [])]
        batch = build_batch(
            values,
            self.wire.clock.wall_milliseconds(),
            keys=self.random.sample(KEYS, len(values)),
            attributes=TRANSACTIONAL,
            producer_id=self._producer[0],
            producer_epoch=self._producer[1],
            base_sequence=self._sequences.get(key, 0),
        )
        data = produce.PartitionProduceData(index=key[1], records=bytes(batch))
        topic = produce.TopicProduceData(name=LEDGER, topic_id=key[0], partition_data=[data])
        request = produce.ProduceRequest(
            transactional_id=self._id, acks=-1, timeout_ms=400, topic_data=[topic]
        )
        for _ in range(self.random.randint(1, PRODUCE_ATTEMPTS)):
            if leader := await self.wire.find_leader(key):
                answer = await self.wire.request(
                    leader[0], produce.API, request, 0.6, 13 if self._raises_epochs else 10
                )
                if answer and not answer.responses[0].partition_responses[0].error_code:
                    self._sequences[key] = self._sequences.get(key, 0) + len(values)
                    return
            await asyncio.sleep(RETRY_DELAY)
        raise Failed

    async def _add_partition(self, key: PartitionKey) -> None:
        request = add_partitions_to_txn.AddPartitionsToTxnRequest(
            v3and_below_transactional_id=self._id,
            v3and_below_producer_id=self._producer[0],
            v3and_below_producer_epoch=self._producer[1],
            v3and_below_topics=[
                add_partitions_to_txn.AddPartitionsToTxnTopic(name=LEDGER, partitions=[key[1]])
            ],
        )
        answer = await self.ask(TRANSACTION, add_partitions_to_txn.API, request, 3)
        if (
            not answer
            or answer.results_by_topic_v3and_below[0].results_by_partition[0].partition_error_code
        ):
            raise Failed

    async def _commit_offset(self, attempt: Attempt) -> None:
        producer_id, epoch = self._producer
        if not self._raises_epochs:
            adding = add_offsets_to_txn.AddOffsetsToTxnRequest(
                transactional_id=self._id,
                producer_id=producer_id,
                producer_epoch=epoch,
                group_id=self.name,
            )
            if (
                not (added := await self.ask(TRANSACTION, add_offsets_to_txn.API, adding))
                or added.error_code
            ):
                raise Failed
        offset = txn_offset_commit.TxnOffsetCommitRequestPartition(committed_offset=attempt.number)
        request = txn_offset_commit.TxnOffsetCommitRequest(
            transactional_id=self._id,
            producer_id=producer_id,
            producer_epoch=epoch,
            group_id=self.name,
            topics=[
                txn_offset_commit.TxnOffsetCommitRequestTopic(name=LEDGER, partitions=[offset])
            ],
        )
        answer = await self.ask(
            GROUP, txn_offset_commit.API, request, 5 if self._raises_epochs else 3
        )
        if not answer or answer.topics[0].partitions[0].error_code:
            raise Failed

    async def _end(self, *, commit: bool) -> None:
        request = end_txn.EndTxnRequest(
            transactional_id=self._id,
            producer_id=self._producer[0],
            producer_epoch=self._producer[1],
            committed=commit,
        )
        while True:
            answer = await self.ask(
                TRANSACTION, end_txn.API, request, 5 if self._raises_epochs else 3
            )
            if answer is None and not self._raises_epochs:
                raise Failed
            if answer is not None and answer.error_code not in TRY_AGAIN:
                break
            await self.back_off()
        if answer.error_code != ErrorCode.NONE:
            raise Failed
        if self._raises_epochs:
            self._producer, self._sequences = (answer.producer_id, answer.producer_epoch), {}
