"""Settings with which librdkafka gets over a fault in seconds."""

from typing import Any

# An isolated leader still answers clients, with metadata that says that it leads. The client asks
# whichever broker it wrote to in the latest second, so it must be made to turn to another.
_SHARED: dict[str, Any] = {
    "topic.metadata.refresh.interval.ms": 500,
    "enable.sparse.connections": False,
    "socket.connection.setup.timeout.ms": 3000,
    "reconnect.backoff.ms": 50,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.ms": 50,
    "retry.backoff.max.ms": 500,
}
PRODUCER = _SHARED | {
    "acks": "all",
    "enable.idempotence": True,
    # It hangs up on a write that does not commit, before the broker can say so and be asked again.
    "socket.timeout.ms": 2000,
    "request.timeout.ms": 2500,
}
CONSUMER = _SHARED | {
    "auto.offset.reset": "earliest",
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "socket.timeout.ms": 3000,
    # An idle leader is then not written to in every second.
    "fetch.wait.max.ms": 1500,
    # For a leader that is the coordinator too: to connect again is to write to another broker.
    "connections.max.idle.ms": 7000,
}
