"""What the driver knows of a topic, and asks about it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import RetriableError, unknown
from floodmark.client.metadata import (
    PartitionDescription,
    check_writable,
    describe_topic,
    topic_id,
    topic_names,
)
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.config.endpoints import DEFAULT_SERVERS, SERVERS_VARIABLE
from floodmark.errors import FloodmarkError, UsageError


def default_servers() -> str:
    return os.environ.get(SERVERS_VARIABLE) or DEFAULT_SERVERS


@dataclass(frozen=True, slots=True)
class Topic:
    servers: str
    name: str
    id: str

    @classmethod
    def find(cls, servers: str, name: str) -> Self | None:
        with Admin(servers) as admin:
            found = admin.run(topic_id(admin.connections, name))
            return None if found is None else cls(admin.connections.known_servers, name, found)

    @classmethod
    def existing(cls, servers: str, name: str) -> Self:
        if (topic := cls.find(servers, name)) is None:
            with Admin(servers) as admin:
                known = admin.run(topic_names(admin.connections))
            raise unknown("topic", name, known, f" at {servers}")
        return topic

    @classmethod
    def find_output(cls, servers: str, name: str, partitions: int | None) -> Self | None:
        check_writable(name)
        topic = cls.find(servers, name)
        if topic is not None and partitions not in (None, count := topic.partitions()):
            raise UsageError(
                f"topic {name} exists, and its partition count is {count}, not {partitions}: "
                "leave the count out"
            )
        return topic

    @classmethod
    def create(
        cls,
        servers: str,
        name: str,
        partitions: int | None,
        settings: Mapping[str, str] | None = None,
    ) -> Self:
        with Admin(servers) as admin:
            admin.create_topic(name, partitions, settings=settings, exist_ok=True)
            found = admin.run(topic_id(admin.connections, name))
            if found is None:
                raise FloodmarkError(f"topic {name} was deleted as soon as it was created")
            return cls(admin.connections.known_servers, name, found)

    def partitions(self) -> int:
        with Admin(self.servers) as admin:
            return len(admin.run(self._described(admin)))

    def setting(self, name: str) -> str:
        with Admin(self.servers) as admin:
            return admin.topic_setting(self.name, name)

    def is_table(self) -> bool:
        return self.setting("cleanup.policy").strip() == "compact"

    def max_batch_bytes(self) -> int:
        return int(self.setting("max.message.bytes"))

    def retention_ms(self) -> int | None:
        """Return how long a record stays after its own timestamp, if that decides."""
        limit = int(self.setting("retention.ms"))
        expires = limit >= 0 and "delete" in self.setting("cleanup.policy")
        return limit if expires and self.setting("message.timestamp.type") == "CreateTime" else None

    def offsets(self, *, committed: bool = True) -> list[range]:
        with Admin(self.servers) as admin:
            admin.run(self._described(admin))
            return admin.offsets(self.name, committed=committed)

    def check_unchanged(self) -> None:
        self.partitions()

    async def _described(self, admin: Admin) -> list[PartitionDescription]:
        async def attempt() -> list[PartitionDescription]:
            found = await topic_id(admin.connections, self.name)
            if found not in (None, self.id):
                raise FloodmarkError(f"topic {self.name} was deleted and created again meanwhile")
            # A broker may be a moment behind the one that told us of the topic.
            if not (described := await describe_topic(admin.connections, self.name)):
                raise RetriableError(f"topic {self.name} has been deleted")
            return described

        return await with_retries(attempt, REQUEST_TIMEOUT, through_outage=True)
