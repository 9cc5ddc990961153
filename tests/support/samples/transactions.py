"""The requests of transactions. Each sample's transactional id is named like its topic."""

from floodmark.protocol import messages
from floodmark.protocol.batch import TRANSACTIONAL
from tests.support.messages import build
from tests.support.samples.groups import committed, offsets_to_commit
from tests.support.samples.scene import GROUP, TRANSACTION, sample
from tests.support.wire import batch, produce_request
from tools.rig import wait_for


class Transaction:
    def __init__(self, scene):
        self.scene, self.coordinator = scene, scene.coordinator(TRANSACTION)
        scene.wait_until_known_everywhere()
        granted = self.coordinator.ask(
            messages.INIT_PRODUCER_ID, transactional_id=scene.topic, transaction_timeout_ms=600_000
        )
        assert granted.error_code == 0
        self.producer = {"producer_id": granted.producer_id, "producer_epoch": 0}
        self.identity = self.producer | {"transactional_id": scene.topic}

    def write(self):
        records = batch(b"third", attributes=TRANSACTIONAL, base_sequence=0, **self.producer)
        request = produce_request(self.scene.topic, records)
        request.transactional_id = self.scene.topic
        response = self.scene.leader.ask(messages.PRODUCE, request, 12)
        assert response.responses[0].partition_responses[0].error_code == 0
        assert self.stable_offset() == 2
        return self

    def commit(self):
        assert (
            self.coordinator.ask(messages.END_TXN, **self.identity, committed=True).error_code == 0
        )

    def stable_offset(self):
        return self.scene.leader.fetch(self.scene.topic).last_stable_offset

    def describe(self):
        names = [self.scene.topic]
        reply = self.coordinator.ask(messages.DESCRIBE_TRANSACTIONS, transactional_ids=names)
        [found] = reply.transaction_states
        return found.transaction_state, [each.topic for each in found.topics]


@sample(messages.ADD_PARTITIONS_TO_TXN)
def adds_the_partition(scene):
    transaction = Transaction(scene)
    wanted = transaction.identity | {"topics": [{"name": scene.topic, "partitions": [0]}]}
    older = {f"v3and_below_{name}": value for name, value in wanted.items()}
    transaction.coordinator.ask(messages.ADD_PARTITIONS_TO_TXN, transactions=[wanted], **older)
    assert transaction.describe() == ("Ongoing", [scene.topic])


@sample(messages.ADD_OFFSETS_TO_TXN)
@sample(messages.TXN_OFFSET_COMMIT)
def commits_an_offset_with_the_transaction(scene):
    group, transaction = scene.coordinator(GROUP), Transaction(scene)
    names = transaction.identity | {"group_id": scene.topic}
    assert transaction.coordinator.ask(messages.ADD_OFFSETS_TO_TXN, **names).error_code == 0
    assert transaction.describe() == ("Ongoing", ["__consumer_offsets"])
    reply = group.ask(messages.TXN_OFFSET_COMMIT, **names, topics=offsets_to_commit(scene))
    assert reply.topics[0].partitions[0].error_code == 0
    assert committed(scene, group) == (0, -1, "")
    transaction.commit()
    wait_for(lambda: committed(scene, group) == (0, 1, "note"), "the offset")


@sample(messages.END_TXN)
def moves_the_stable_offset_past_the_marker(scene):
    transaction = Transaction(scene).write()
    transaction.commit()
    wait_for(lambda: transaction.stable_offset() == 4, "the marker")


@sample(messages.WRITE_TXN_MARKERS)
def aborts_for_an_operator(scene):
    transaction = Transaction(scene).write()
    marker = transaction.producer | {"topics": [{"name": scene.topic, "partition_indexes": [0]}]}
    response = scene.ask(build(messages.WRITE_TXN_MARKERS.request, markers=[marker]))
    assert response.markers[0].topics[0].partitions[0].error_code == 0
    assert transaction.stable_offset() == 4


@sample(messages.DESCRIBE_PRODUCERS)
def shows_where_the_transaction_began(scene):
    transaction = Transaction(scene).write()
    topics = [{"name": scene.topic, "partition_indexes": [0]}]
    response = scene.ask(build(messages.DESCRIBE_PRODUCERS.request, topics=topics))
    [found] = response.topics[0].partitions[0].active_producers
    assert found.producer_id == transaction.producer["producer_id"]
    assert (found.last_sequence, found.current_txn_start_offset) == (0, 2)


@sample(messages.DESCRIBE_TRANSACTIONS)
def shows_the_partitions(scene):
    assert Transaction(scene).write().describe() == ("Ongoing", [scene.topic])


@sample(messages.LIST_TRANSACTIONS)
def filters_by_producer(scene):
    transaction = Transaction(scene)
    wanted = [transaction.producer["producer_id"]]
    reply = transaction.coordinator.ask(messages.LIST_TRANSACTIONS, producer_id_filters=wanted)
    assert [
        (each.transactional_id, each.transaction_state) for each in reply.transaction_states
    ] == [(scene.topic, "Empty")]
