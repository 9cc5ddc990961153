"""Four client libraries write idempotently to a topic made on first use, and read it back."""

import asyncio
from contextlib import closing
from itertools import islice
from pathlib import Path

import aiokafka
import confluent_kafka
import kafka
import kafka.codec
import pytest

from floodmark.protocol.batch import CODEC_MASK, split_batches
from tests.support.java import run_java
from tools.soak.clients import read_log

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
"""In the order of their numbers in a batch."""
# Long and repetitive, since clients send a batch uncompressed if that is smaller.
VALUES = [b"%d %s" % (number, b"flood" * 100) for number in range(500)]


def assert_stored_alike(rig, topic, codec):
    rig.wait_until_in_sync()
    assert rig.unequal_partitions(topic) == []
    headers = [header for header, _ in split_batches(rig.stored(1, topic))]
    assert {CODECS[each.attributes & CODEC_MASK] for each in headers} == {codec}
    assert min(each.producer_id for each in headers) >= 0
    assert sum(each.count for each in headers) == len(VALUES)


@pytest.mark.parametrize("codec", CODECS)
def test_confluent_kafka_reads_back_what_it_wrote(rig, codec):
    topic, outcomes = f"confluent-{codec}", []
    settings = {"enable.idempotence": True, "compression.type": codec, "batch.num.messages": 50}
    producer = confluent_kafka.Producer({"bootstrap.servers": rig.bootstrap_servers, **settings})
    for value in VALUES:
        producer.produce(
            topic, value, on_delivery=lambda error, sent: outcomes.append(error or sent.offset())
        )
    producer.flush()
    assert outcomes == list(range(len(VALUES)))
    assert [each.value for each in read_log(rig, topic)] == VALUES
    assert_stored_alike(rig, topic, codec)


# kafka-python needs a further package for each codec but gzip.
@pytest.mark.parametrize(
    "codec", [each for each in CODECS if each == "none" or getattr(kafka.codec, f"has_{each}")()]
)
def test_kafka_python_reads_back_what_it_wrote(rig, codec):
    topic, servers = f"kafka-python-{codec}", rig.bootstrap_servers
    producer = kafka.KafkaProducer(
        bootstrap_servers=servers,
        enable_idempotence=True,
        compression_type=None if codec == "none" else codec,
    )
    with closing(producer):
        sent = [producer.send(topic, value) for value in VALUES]
        assert [each.get(60).offset for each in sent] == list(range(len(VALUES)))
    consumer = kafka.KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest")
    with closing(consumer):
        consumer.assign([kafka.TopicPartition(topic, 0)])
        assert [each.value for each in islice(consumer, len(VALUES))] == VALUES
    assert_stored_alike(rig, topic, codec)


@pytest.mark.parametrize("codec", CODECS)
def test_aiokafka_reads_back_what_it_wrote(rig, codec):
    topic, servers = f"aiokafka-{codec}", rig.bootstrap_servers

    async def round_trip():
        async with aiokafka.AIOKafkaProducer(
            bootstrap_servers=servers,
            enable_idempotence=True,
            compression_type=None if codec == "none" else codec,
        ) as producer:
            sent = [await producer.send(topic, value) for value in VALUES]
            assert [(await each).offset for each in sent] == list(range(len(VALUES)))
        async with aiokafka.AIOKafkaConsumer(
            bootstrap_servers=servers, auto_offset_reset="earliest"
        ) as consumer:
            consumer.assign([aiokafka.TopicPartition(topic, 0)])
            return [(await consumer.getone()).value for _ in VALUES]

    assert asyncio.run(round_trip()) == VALUES
    assert_stored_alike(rig, topic, codec)


def test_the_java_client_reads_back_what_it_wrote(rig):
    lines = "".join(f"{value.decode()}\n" for value in VALUES)
    source = Path(__file__).with_name("RoundTrip.java")
    printed = run_java(source, rig.bootstrap_servers, *CODECS, standard_input=lines)
    assert printed.splitlines() == lines.splitlines() * len(CODECS)
    for codec in CODECS:
        assert_stored_alike(rig, f"java-{codec}", codec)
