"""A safe producer loses nothing when its leader's machine fails."""

import pytest
from confluent_kafka import Consumer, Producer


@pytest.mark.parametrize("fault", ["power_off", "isolate"])
def test_every_record_survives_in_order(kafka_cluster, fault):
    kafka_cluster.create_topic("orders")
    producer = Producer(kafka_cluster.producer_settings)
    for number in range(500):
        producer.produce("orders", str(number))
        if number == 250:
            producer.flush()
            getattr(kafka_cluster, fault)(kafka_cluster.leader("orders"))
    assert producer.flush(30) == 0

    consumer = Consumer(kafka_cluster.consumer_settings | {"group.id": "check"})
    kafka_cluster.heal()
    consumer.subscribe(["orders"])
    read = consumer.consume(500, timeout=30)
    consumer.close()
    assert [int(each.value()) for each in read] == list(range(500))
