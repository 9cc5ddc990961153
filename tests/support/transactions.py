"""A transactional producer in scripted scenarios, after `Scenario.place_coordinators`."""

from collections import Counter

from floodmark.protocol import messages
from floodmark.protocol.batch import TRANSACTIONAL, build_batch
from floodmark.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    describe_transactions,
    end_txn,
    init_producer_id,
    txn_offset_commit,
)
from tests.support.groups import GROUP
from tests.support.wire_requests import producing

FIRST, SECOND = 1, 2
"""The protocols: under the second, leaders add partitions and every end raises the epoch."""
VERSIONS = {
    FIRST: {"produce": 9, "end": 3, "offsets": 3},
    SECOND: {"produce": 12, "end": 5, "offsets": 5},
}


class Producer:
    def __init__(self, sim, protocol=FIRST, name="writer", timeout=600):
        self.sim, self.protocol, self.name, self.timeout = sim, protocol, name, timeout
        self.id = self.epoch = -1
        self._sequences = Counter()

    @property
    def identity(self):
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def initialise(self):
        request = init_producer_id.InitProducerIdRequest(
            **self.identity, transaction_timeout_ms=self.timeout * 1000
        )
        return self._adopt(self.sim.transactions.ask(messages.INIT_PRODUCER_ID, request))

    def start(self):
        assert not self.initialise()
        return self

    def add(self, partition):
        topic = add_partitions_to_txn.AddPartitionsToTxnTopic(
            name=partition.name, partitions=[partition.key[1]]
        )
        request = add_partitions_to_txn.AddPartitionsToTxnRequest(
            **{f"v3and_below_{name}": value for name, value in self.identity.items()},
            v3and_below_topics=[topic],
        )
        reply = self.sim.transactions.ask(messages.ADD_PARTITIONS_TO_TXN, request, 3)
        return reply.results_by_topic_v3and_below[0].results_by_partition[0].partition_error_code

    def batch(self, partition, value, key=b"key"):
        """Return its next batch for a partition."""
        place = partition, self.id, self.epoch
        self._sequences[place] += 1
        return build_batch(
            [value],
            self.sim.wall_milliseconds(),
            keys=[key],
            attributes=TRANSACTIONAL,
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=self._sequences[place] - 1,
        )

    def send(self, partition, batch, acks=-1):
        request = producing({partition: bytes(batch)}, acks)
        request.transactional_id = self.name
        return partition.request(messages.PRODUCE, request, VERSIONS[self.protocol]["produce"])

    def deliver(self, partition, batch, acks=-1):
        return outcome(self.sim.finish(self.send(partition, batch, acks)))

    def write(self, partition, value, key=b"key", acks=-1):
        if self.protocol == FIRST:
            assert not self.add(partition)
        answer = self.deliver(partition, self.batch(partition, value, key), acks)
        assert not answer.error_code
        return answer.base_offset

    def add_offsets(self):
        if self.protocol == FIRST:
            request = add_offsets_to_txn.AddOffsetsToTxnRequest(**self.identity, group_id=GROUP)
            assert not self.sim.transactions.ask(messages.ADD_OFFSETS_TO_TXN, request).error_code
        return self

    def commit_offset(self, partition, offset, metadata="", **member):
        wanted = txn_offset_commit.TxnOffsetCommitRequestPartition(
            partition_index=partition.key[1], committed_offset=offset, committed_metadata=metadata
        )
        topic = txn_offset_commit.TxnOffsetCommitRequestTopic(
            name=partition.name, partitions=[wanted]
        )
        request = txn_offset_commit.TxnOffsetCommitRequest(
            **self.identity, group_id=GROUP, topics=[topic], **member
        )
        version = VERSIONS[self.protocol]["offsets"]
        reply = self.sim.offsets.ask(messages.TXN_OFFSET_COMMIT, request, version)
        return reply.topics[0].partitions[0].error_code

    def send_end(self, commit):
        request = end_txn.EndTxnRequest(**self.identity, committed=commit)
        return self.sim.transactions.request(
            messages.END_TXN, request, VERSIONS[self.protocol]["end"]
        )

    def end(self, commit):
        return self._adopt(self.sim.finish(self.send_end(commit)))

    def finish(self, commit):
        """End the transaction, and wait until every partition has its marker."""
        assert not self.end(commit)
        self.await_state("CompleteCommit" if commit else "CompleteAbort")

    def describe(self):
        request = describe_transactions.DescribeTransactionsRequest(transactional_ids=[self.name])
        return self.sim.transactions.ask(
            messages.DESCRIBE_TRANSACTIONS, request
        ).transaction_states[0]

    @property
    def state(self):
        return self.describe().transaction_state

    def await_state(self, state):
        deadline = self.sim.now + 60
        while self.state != state:
            assert self.sim.now < deadline, f"the transaction is {self.state}, not {state}"
            self.sim.run_for(0.1)

    def _adopt(self, reply):
        if not reply.error_code and reply.producer_id >= 0:
            self.id, self.epoch = reply.producer_id, reply.producer_epoch
        return reply.error_code


def outcome(reply):
    return reply.responses[0].partition_responses[0]
