"""Broker settings with which a fault is noticed, and got over, in seconds."""

from collections.abc import Mapping
from types import MappingProxyType

SHORT_TIMEOUTS: Mapping[str, int] = MappingProxyType(
    {
        "broker.heartbeat.interval.ms": 250,
        "broker.session.timeout.ms": 2000,
        "controller.quorum.election.timeout.ms": 500,
        "controller.quorum.fetch.timeout.ms": 1000,
        "controller.quorum.request.timeout.ms": 1000,
        "replica.fetch.backoff.ms": 100,
        "replica.lag.time.max.ms": 4000,
        "replica.socket.timeout.ms": 3000,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.heartbeat.interval.ms": 500,
        "group.consumer.session.timeout.ms": 6000,
        "offsets.topic.num.partitions": 3,
        "transaction.state.log.num.partitions": 3,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    }
)
