"""The consumer that both systems are measured with."""

from contextlib import closing
from typing import Any

from confluent_kafka import Consumer

from benchmarks.deployment import Deployment
from benchmarks.writer import client_log
from floodmark.errors import FloodmarkError

READ_TIMEOUT = 60


def reader(nodes: Deployment, settings: dict[str, Any]) -> "closing[Consumer]":
    usual = {
        **nodes.client_settings,
        "group.id": "unused",
        "enable.auto.commit": False,
        "socket.nagle.disable": True,
        # By default a full queue stops the client's fetching for a whole second.
        "fetch.queue.backoff.ms": 1,
        "logger": client_log,
    }
    return closing(Consumer(usual | settings))


def read(consumer: Consumer, records: int) -> None:
    while records:
        messages = consumer.consume(min(records, 1000), READ_TIMEOUT)
        if not messages or any(each.error() for each in messages):
            raise FloodmarkError(f"cannot read the last {records} records")
        records -= len(messages)
