"""Tells a client that asked the wrong broker where the leader is, saving it a Metadata request."""

from typing import Any

from floodmark.metadata.image import Image
from floodmark.protocol.errors import ErrorCode

REDIRECTING_ERRORS = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


class LeaderHints:
    def __init__(self, image: Image, listener_name: str) -> None:
        self.endpoints: dict[int, dict[str, Any]] = {}
        """The fields of a NodeEndpoint, for each leader named."""
        self._image = image
        self._listener_name = listener_name

    def leader(self, topic: str | bytes, index: int) -> tuple[int, int] | None:
        """Return the leader and its epoch, if the client can reach one."""
        image = self._image
        found = (
            image.topics_by_name.get(topic) if isinstance(topic, str) else image.topics.get(topic)
        )
        partition = found and image.partition((found.topic_id, index))
        registration = partition and image.brokers.get(partition.leader)
        if not partition or not registration or self._listener_name not in registration.endpoints:
            return None
        host, port = registration.endpoints[self._listener_name]
        self.endpoints[registration.broker_id] = {
            "node_id": registration.broker_id,
            "host": host,
            "port": port,
            "rack": registration.rack,
        }
        return partition.leader, partition.leader_epoch
