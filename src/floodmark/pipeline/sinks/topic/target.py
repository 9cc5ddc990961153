"""The topic that a job writes, which may not exist yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from floodmark.pipeline.topic import Topic


@dataclass(slots=True)
class Target:
    servers: str
    name: str
    partitions: int | None
    settings: Mapping[str, str]
    topic: Topic | None

    @classmethod
    def find(
        cls, servers: str, name: str, partitions: int | None = None, *, event_times: bool = False
    ) -> Self:
        # Retention goes by the records' own times, and would delete old events as they arrive.
        settings = {"retention.ms": "-1"} if event_times else {}
        return cls(
            servers, name, partitions, settings, Topic.find_output(servers, name, partitions)
        )

    def create(self) -> Topic:
        if self.topic is None:
            self.topic = Topic.create(self.servers, self.name, self.partitions, self.settings)
        return self.topic
