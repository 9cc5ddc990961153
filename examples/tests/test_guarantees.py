"""What a producer's settings promise, each shown with the fault that tells them apart."""

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from floodmark.testing import compare


def connect(cluster, settings):
    """Return a producer, and the list of the messages that it has had acknowledged."""
    acknowledged = []

    def report(error, message):
        if error is None:
            acknowledged.append(message)

    producer = Producer(cluster.producer_settings | settings | {"on_delivery": report})
    producer.produce("orders", "first")
    producer.flush()
    return producer, acknowledged


def read_all(cluster):
    settings = {"group.id": "check", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer(cluster.consumer_settings | settings)
    consumer.assign([TopicPartition("orders", 0, 0)])
    messages = []
    while not (message := consumer.poll()).error():
        messages.append(message)
    consumer.close()
    assert message.error().code() == KafkaError._PARTITION_EOF
    return messages


@pytest.mark.parametrize(("acks", "lost"), [("1", True), ("all", False)])
def test_only_acks_all_survives_a_leader_that_is_cut_off(kafka_cluster, acks, lost):
    kafka_cluster.create_topic("orders")
    producer, sent = connect(kafka_cluster, {"acks": acks, "enable.idempotence": acks == "all"})
    kafka_cluster.isolate(kafka_cluster.leader("orders"))
    producer.produce("orders", "second")
    producer.flush()
    kafka_cluster.leader("orders")  # waits for the next one
    kafka_cluster.heal()

    assert len(sent) == 2
    assert compare(sent, read_all(kafka_cluster)).names == ({"lost-write"} if lost else set())


@pytest.mark.parametrize(("idempotent", "names"), [(False, {"duplicate"}), (True, set())])
def test_only_idempotence_makes_a_retry_safe(kafka_cluster, idempotent, names):
    kafka_cluster.create_topic("orders")
    producer, sent = connect(kafka_cluster, {"enable.idempotence": idempotent})
    kafka_cluster.drop_acknowledgement(kafka_cluster.leader("orders"))
    producer.produce("orders", "second")
    producer.flush()

    assert len(sent) == 2
    assert compare(sent, read_all(kafka_cluster)).names == names
