"""Apache Kafka's tool for transactions shows them, and finds and aborts a hanging one."""

import time

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import TRANSACTIONAL, build_batch
from tests.support.samples import Scene
from tests.support.samples.transactions import Transaction
from tests.support.wire import produce_request, to_leader
from tools.rig import Rig, wait_for

pytestmark = pytest.mark.full

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def rig():
    with Rig(settings={"transaction.state.log.num.partitions": 3}) as running:
        yield running


def test_an_open_transaction_is_shown_and_aborted_and_only_a_forgotten_one_hangs(
    rig, tool, topic, held
):
    def transactions(*arguments):
        printed = tool("TransactionsCommand", then=arguments)
        heading, *rows = [line.split() for line in printed.splitlines()] or [[]]
        return [dict(zip(heading, row, strict=True)) for row in rows]

    leader = held.enter_context(to_leader(rig, topic))
    transaction = Transaction(Scene(rig, topic, leader, None, None, held))
    producer_id = str(transaction.producer["producer_id"])
    # The tool suspects a transaction by the timestamp of its last record.
    long_ago = time.time_ns() // 10**6 - HOUR_MS
    records = build_batch(
        [b"a"], long_ago, attributes=TRANSACTIONAL, base_sequence=0, **transaction.producer
    )
    request = produce_request(topic, bytes(records))
    request.transactional_id = topic
    assert (
        leader.ask(messages.PRODUCE, request, 12).responses[0].partition_responses[0].error_code
        == 0
    )
    place = ("--topic", topic, "--partition", 0)

    [listed] = transactions("list")
    assert (listed["TransactionalId"], listed["ProducerId"], listed["TransactionState"]) == (
        topic,
        producer_id,
        "Ongoing",
    )
    [described] = transactions("describe", "--transactional-id", topic)
    assert (described["TransactionTimeoutMs"], described["TopicPartitions"]) == (
        "600000",
        f"{topic}-0",
    )
    [producer] = transactions("describe-producers", *place)
    assert (producer["ProducerId"], producer["CurrentTransactionStartOffset"]) == (producer_id, "2")
    assert transactions("find-hanging", *place) == []

    # Without its topic, the coordinator starts afresh and will never send the marker.
    state = messages.DELETE_TOPICS.request(topic_names=["__transaction_state"], timeout_ms=30_000)
    assert leader.ask(messages.DELETE_TOPICS, state, 5).responses[0].error_code == 0
    wait_for(lambda: transaction.describe() != ("Ongoing", [topic]), "the coordinator to forget")
    [hanging] = transactions("find-hanging", *place)
    assert (hanging["ProducerId"], hanging["StartOffset"]) == (producer_id, "2")
    assert transaction.stable_offset() == 2
    transactions("abort", *place, "--start-offset", 2)
    assert transaction.stable_offset() == 4
