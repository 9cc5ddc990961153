"""A client is held to its quota, whether or not it heeds what it is told, and no other is."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.messages import build
from tests.support.operator import Operator
from tests.support.wire import Connection
from tools.rig import Rig

RATE = 200_000


@pytest.fixture(scope="module")
def rig():
    with Rig(1, 1) as running:
        yield running


@pytest.fixture
def operator(rig):
    yield (operator := Operator(rig.bootstrap_servers))
    for each in rig.admin.request(
        messages.DESCRIBE_CLIENT_QUOTAS, messages.DESCRIBE_CLIENT_QUOTAS.request()
    ).entries:
        names = [(f"--{part.entity_type}", part.entity_name or "*") for part in each.entity]
        operator("quotas", "delete", *(word for pair in names for word in pair))


def test_a_real_producer_is_slowed_and_told_so_while_another_is_not(rig, operator, topic):
    operator("quotas", "set", "--client-id", "greedy", f"producer_byte_rate={RATE}")
    assert operator.json("quotas", "list") == [
        {"user": None, "client_id": "greedy", "quota": "producer_byte_rate", "value": RATE}
    ]

    def produce(client_id):
        throttles = []
        producer = Producer(
            {
                "bootstrap.servers": rig.bootstrap_servers,
                "client.id": client_id,
                "batch.size": 20_000,
            },
            throttle_cb=throttles.append,
        )
        began = time.monotonic()
        for _ in range(3 * RATE // 1000):
            producer.produce(topic, bytes(1000))
        assert producer.flush(60) == 0
        return time.monotonic() - began, any(each.throttle_time for each in throttles)

    with ThreadPoolExecutor() as threads:
        (seconds, was_told), (_, other_was_told) = threads.map(produce, ["greedy", "modest"])
    # One second's worth may come at once.
    assert seconds > 1.8 and was_told and not other_was_told


def test_creating_topics_beyond_the_quota_is_refused_with_the_time_to_wait(rig, operator):
    operator("quotas", "set", "--user", "*", "controller_mutation_rate=0.1")

    def create(name):
        topics = [{"name": name, "num_partitions": 5, "replication_factor": 1}]
        with Connection(rig.addresses[1]) as connection:
            return connection.ask(
                messages.CREATE_TOPICS, build(messages.CREATE_TOPICS.request, topics=topics)
            )

    replies = [create("first"), create("second")]
    assert [each.topics[0].error_code for each in replies] == [
        0,
        ErrorCode.THROTTLING_QUOTA_EXCEEDED,
    ]
    assert replies[1].throttle_time_ms > 10_000
