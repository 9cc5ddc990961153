"""The one client that both systems are measured with."""

import logging
import os
from typing import Any, Self

from confluent_kafka import KafkaError, Message, Producer

from benchmarks.deployment import TIMEOUT, Deployment
from floodmark.errors import FloodmarkError

RECORD_BYTES = 1000
VALUE = os.urandom(RECORD_BYTES)
PARTITIONS = 6

# librdkafka reports each lost connection, and some workloads lose them on purpose.
client_log = logging.getLogger(__name__)
client_log.addHandler(logging.NullHandler())


class Writer:
    """A producer with acks=all, idempotent by default. A failed write ends the benchmark."""

    def __init__(self, nodes: Deployment, topic: str, settings: dict[str, Any]) -> None:
        self.topic = topic
        self._errors: list[KafkaError] = []
        self.producer = Producer(
            {
                **nodes.client_settings,
                "acks": "all",
                "enable.idempotence": True,
                "socket.nagle.disable": True,
                "delivery.timeout.ms": round(1000 * TIMEOUT),
                "on_delivery": self.note_outcome,
                "logger": client_log,
                **settings,
            }
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A producer that lingered would create its deleted topic again.
        self.producer.purge()
        self.producer.close()

    def note_outcome(self, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            self._errors.append(error)

    def write_one_to_each(self, partitions: int) -> None:
        """Also serves to connect and get a producer id before the clock starts."""
        for partition in range(partitions):
            self.producer.produce(self.topic, VALUE, partition=partition)
        self.flush()

    def flush(self) -> None:
        self.producer.flush()
        if self._errors:
            raise FloodmarkError(f"a write failed: {self._errors[0].str()}")
