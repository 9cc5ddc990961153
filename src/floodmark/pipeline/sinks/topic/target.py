"""The topic that a job writes, which may not exist yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from floodmark.errors import UsageError, warn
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

    def is_compacted(self) -> bool:
        if self.topic is None:
            return "cleanup.policy" in self.settings
        return "compact" in self.topic.setting("cleanup.policy")

    def make_table(self, *, required: bool) -> None:
        """Have a new topic compacted, and say so if an existing one is not."""
        self.settings = {**self.settings, "cleanup.policy": "compact"}
        if self.topic is not None and not self.topic.is_table():
            problem = (
                f"topic {self.name} exists and is no table, so it keeps a key's old rows and loses "
                f"its quiet keys: floodmark topics alter {self.name} --set cleanup.policy=compact"
            )
            if required:
                raise UsageError(problem)
            warn(problem)

    def keep_for_ever(self) -> None:
        self.settings = {**self.settings, "retention.ms": "-1"}

    def create(self) -> Topic:
        if self.topic is None:
            self.topic = Topic.create(self.servers, self.name, self.partitions, self.settings)
        return self.topic
