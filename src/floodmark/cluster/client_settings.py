"""Settings with which librdkafka gets over a fault in seconds."""

from typing import Any

_SHARED: dict[str, Any] = {
    # An isolated leader still answers clients, with metadata that says that it leads. A client
    # leaves it only by asking others, to which it must then have connections.
    "topic.metadata.refresh.interval.ms": 500,
    "enable.sparse.connections": False,
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 3000,
    "reconnect.backoff.ms": 50,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.ms": 50,
    "retry.backoff.max.ms": 500,
}
PRODUCER = _SHARED | {"acks": "all", "enable.idempotence": True, "request.timeout.ms": 1000}
CONSUMER = _SHARED | {
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 100,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
}
