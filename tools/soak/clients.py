"""confluent-kafka producers and consumers that write down all that they are told."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from threading import Event
from typing import Any
from uuid import uuid4

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Message,
    Producer,
    TopicPartition,
)

from tools.rig import Rig
from tools.soak.history import History, Placed

CODECS = ("none", "lz4")
"""One producer for each."""
READERS = 2
BURST = 6
BURST_INTERVAL = 0.01
DELIVERY_TIMEOUT = 120

# librdkafka reports each lost connection, and losing them is the point here.
client_log = logging.getLogger(__name__)
client_log.addHandler(logging.NullHandler())


def client_settings(bootstrap_servers: str) -> dict[str, Any]:
    """Short back-offs, so that clients are at work during a fault and not only after it."""
    return {
        "bootstrap.servers": bootstrap_servers,
        "reconnect.backoff.ms": 20,
        "reconnect.backoff.max.ms": 100,
        "retry.backoff.ms": 20,
        "retry.backoff.max.ms": 100,
        "topic.metadata.refresh.interval.ms": 1000,
        "logger": client_log,
    }


@contextmanager
def load(rig: Rig, topic: str, history: History) -> Iterator[None]:
    """Write and read for the length of the block. At its end, every write has its outcome."""
    servers, partitions = rig.bootstrap_servers, len(rig.admin.offsets(topic))
    stop = Event()
    with ThreadPoolExecutor(len(CODECS) + READERS) as threads:
        common = (servers, topic, partitions, history, stop)
        clients = [threads.submit(_write, *common, codec) for codec in CODECS]
        clients += [threads.submit(_follow, *common) for _ in range(READERS)]
        try:
            yield
        finally:
            stop.set()
        for client in clients:
            client.result()


def read_log(rig: Rig, topic: str) -> list[Placed]:
    """Return every committed record."""
    ranges = rig.admin.offsets(topic)
    unfinished = {index for index, offsets in enumerate(ranges) if offsets}
    deadline, records = time.monotonic() + DELIVERY_TIMEOUT, []
    with closing(assigned_consumer(rig.bootstrap_servers, topic, len(ranges))) as consumer:
        while unfinished:
            if time.monotonic() > deadline:
                raise TimeoutError(f"cannot read partitions {sorted(unfinished)} to their end")
            for record in _poll(consumer, _fail):
                records.append(record)
                if record.offset == ranges[record.partition][-1]:
                    unfinished.discard(record.partition)
    return records


def assigned_consumer(servers: str, topic: str, partitions: int) -> Consumer:
    consumer = Consumer(
        client_settings(servers)
        | {
            # librdkafka wants a group's name even where it never joins the group.
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.error.backoff.ms": 20,
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in range(partitions)])
    return consumer


def _write(
    servers: str, topic: str, partitions: int, history: History, stop: Event, codec: str
) -> None:
    def delivered(error: KafkaError | None, message: Message) -> None:
        if error is None:
            history.acknowledged.add(_placed(message))
        else:
            history.failed[message.value() or b""] = error.str()

    producer = Producer(
        client_settings(servers)
        | {
            "enable.idempotence": True,
            "acks": "all",
            "compression.type": codec,
            "delivery.timeout.ms": DELIVERY_TIMEOUT * 1000,
            "on_delivery": delivered,
        }
    )
    name, numbers = uuid4().hex[:8], count()
    try:
        while not stop.wait(BURST_INTERVAL):
            for _ in range(BURST):
                number = next(numbers)
                producer.produce(topic, f"{name}-{number}".encode(), partition=number % partitions)
            producer.poll(0)
    except Exception as error:
        history.client_errors.append(f"a producer gave up: {error}")
    producer.flush()


def _follow(servers: str, topic: str, partitions: int, history: History, stop: Event) -> None:
    with closing(assigned_consumer(servers, topic, partitions)) as consumer:
        while not stop.is_set():
            history.seen.update(_poll(consumer, history.client_errors.append))


def _poll(consumer: Consumer, report: Callable[[str], None]) -> Iterator[Placed]:
    for message in consumer.consume(10_000, 0.05):
        if (error := message.error()) is not None:
            report(f"a reader was told: {error.str()}")
        else:
            yield _placed(message)


def _fail(reason: str) -> None:
    raise RuntimeError(reason)


def _placed(message: Message) -> Placed:
    partition, offset = message.partition(), message.offset()
    return Placed(
        -1 if partition is None else partition,
        -1 if offset is None else offset,
        message.value() or b"",
    )
