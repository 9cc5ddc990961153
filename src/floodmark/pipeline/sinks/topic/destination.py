"""The topic that a job writes. It is created only once all else has been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class Destination:
    servers: str
    name: str
    partitions: int | None
    settings: Mapping[str, str]
    existing: Topic | None

    @classmethod
    def of(
        cls, servers: str, name: str, partitions: int | None, columns: RecordColumns | None = None
    ) -> Self:
        # Retention goes by the records' own times, and would delete old events as they arrive.
        has_event_times = columns is not None and columns.timestamp is not None
        settings = {"retention.ms": "-1"} if has_event_times else {}
        return cls(
            servers, name, partitions, settings, Topic.find_output(servers, name, partitions)
        )

    def topic(self) -> Topic:
        return self.existing or Topic.create(
            self.servers, self.name, self.partitions, self.settings
        )

    def with_checkpoint(
        self, folder: Location, facts: Mapping[str, str | None], sources: Sequence[Topic] = ()
    ) -> tuple[Topic, Checkpoint]:
        facts = {**facts, "output": self.name}
        if self.existing is None:
            Checkpoint.check(folder, facts, {self.name: None})
        topic = self.topic()
        return topic, Checkpoint.open(folder, facts, [*sources, topic])
