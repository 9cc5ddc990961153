"""The topic that a job writes, which may not exist yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pyspark.sql.types import StructType

from floodmark.errors import UsageError, warn
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.formats.framed.writing import SchemaWriter
from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.store import store_schema, stored_schema
from floodmark.pipeline.topic import Topic
from floodmark.registry.client import registry_url
from floodmark.schemas.schema import ValueFormatName


@dataclass(slots=True)
class Target:
    servers: str
    name: str
    partitions: int | None
    settings: Mapping[str, str]
    topic: Topic | None
    writer: SchemaWriter | None = None
    """None for plain JSON."""

    @classmethod
    def find(
        cls, servers: str, name: str, partitions: int | None = None, *, event_times: bool = False
    ) -> Self:
        # Retention goes by the records' own times, and would delete old events as they arrive.
        settings = {"retention.ms": "-1"} if event_times else {}
        return cls(
            servers, name, partitions, settings, Topic.find_output(servers, name, partitions)
        )

    def write_as(self, value_format: str, schema_registry: str | None = None) -> None:
        if value_format not in list(ValueFormatName):
            raise UsageError(
                f"value_format must be {' or '.join(ValueFormatName)}, not {value_format!r}"
            )
        if kind := ValueFormatName(value_format).schema_type:
            self.writer = SchemaWriter(
                Registry(self.servers, registry_url(schema_registry)), self.name, kind
            )

    @property
    def options(self) -> dict[str, str | None]:
        """What a checkpoint keeps of it."""
        return {"--value-format": self.writer.kind.format_name if self.writer else None}

    def known_types(self) -> StructType | None:
        stored = stored_schema(self.topic) if self.topic else None
        declared = self.writer.declared() if self.writer else None
        return widened(stored or StructType(), declared) if declared else stored

    def declare(self, schema: StructType) -> None:
        """Tell a stream's types to the topic's readers, before its first batch."""
        if self.writer is not None:
            self.writer.register(schema)
        store_schema(self.create(), schema)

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
