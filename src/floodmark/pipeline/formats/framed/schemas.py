"""The schemas that a topic's values or keys are known to have, by the frames that name them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.types import Path, leaves, plain
from floodmark.registry.client import RegistryClient
from floodmark.registry.codecs import Codecs
from floodmark.registry.writers import latest_schema, subject_of
from floodmark.schemas.framing import GUID_BYTES, HEADERS, ID_BYTES, SchemaId, id_bytes
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import (
    BadValue,
    Codec,
    InvalidSchema,
    Json,
    Schema,
    SchemaType,
    Source,
)

UNFRAMED = b""
MAX_FRAMES = 1000
"""Bytes that only look framed have ids without number. Those beyond are left to the executors."""


class TopicSchemas:
    def __init__(self, registry: Registry, topic: str, part: str) -> None:
        self.registry, self.part = registry, part
        self.newest: Source | None = None
        self.sources: dict[SchemaId, Source] = {}
        self.codecs: dict[bytes, Codec] = {}
        """By frame, the newest first."""
        self._subject = subject_of(topic, part)
        self._in_use: list[bytes] = []
        """The frames that records have."""
        self._kept = StructType()
        self._versions: dict[int, Source] = {}

    def keep_names(self, columns: StructType) -> None:
        """A job's query, state and output all know a renamed field by its former name."""
        self._kept, declared = columns, dict(leaves(self.columns() or StructType()))
        if self.newest and any(path not in declared for path, _ in leaves(columns)):
            self.learn(())

    def learn(self, samples: Iterable[bytes]) -> None:
        """Take in the subject's latest version, and the schemas that these bytes begin with."""
        found = {}
        with self.registry.client() as client:
            if latest := latest_schema(client, self._subject):
                self.sources[latest.id] = latest.source
                earlier = self._earlier_versions(client, latest.source)
                with suppress(InvalidSchema):
                    self.newest = latest.source
                    self.newest = parse(latest.source).with_names(
                        latest.source, earlier, self._kept.jsonValue()
                    )
            codecs = Codecs(client, self.sources, self.newest)
            for data in (*self._in_use, *samples):
                with suppress(BadValue):
                    codec, payload = codecs.open(data)
                    found[data[: len(data) - len(payload)]] = codec
            frames = self._in_use = sorted(found, reverse=True)
            # Only records tell which of a Protobuf file's messages is in use.
            if latest and not (found and latest.source.type is SchemaType.PROTOBUF):
                with suppress(BadValue):
                    found[latest.frame] = codecs.open(latest.frame)[0]
                    frames = [latest.frame, *frames]
        self.codecs = {each: found[each] for each in frames}

    def defaults(self) -> dict[Path, Json]:
        """Return those that are not null."""
        if self.newest is None or not self.codecs:
            return {}
        codec = next(iter(self.codecs.values()))
        if self.newest.type is SchemaType.AVRO:
            codec = parse(self.newest).codec()
        return {path: each for path, each in codec.defaults().items() if each is not None}

    def _earlier_versions(self, client: RegistryClient, latest: Source) -> Iterator[Schema]:
        for number in client.versions(self._subject)[-2::-1]:
            if number not in self._versions and (found := client.version(self._subject, number)):
                self._versions[number] = client.source(found)
            if self._versions.get(number, latest).type is latest.type:
                yield parse(self._versions.get(number, latest))

    def survey(self, records: DataFrame) -> set[bytes]:
        """Learn and return the records' frames. One that is not among `codecs` is a bad one."""
        while True:
            known = self._protobuf_ids()
            frames = records.where(f"{self.part} IS NOT NULL").select(self._frame(known))
            found = {bytes(each) for (each,) in frames.distinct().limit(MAX_FRAMES).collect()}
            self.learn(found)
            if found.isdisjoint(self._protobuf_ids() - known):
                return found

    def can_decode(self, data: bytes) -> bool:
        for frame, codec in self.codecs.items():
            if data.startswith(frame):
                with suppress(BadValue):
                    codec.decode(data[len(frame) :])
                    return True
        return False

    def columns(self) -> StructType | None:
        """Where versions disagree on a type, the newest that has records is right."""
        if not self.codecs:
            return None
        tables = {frame: columns_of(codec) for frame, codec in self.codecs.items()}
        types = reduce(widened, [*(tables[each] for each in self._in_use), *tables.values()])
        return StructType([types[name] for name in reduce(widened, tables.values()).names])

    def data(self) -> Column:
        return with_header_frame(self.part)

    def _protobuf_ids(self) -> set[bytes]:
        return {
            id_bytes(name)
            for name, each in self.sources.items()
            if each.type is SchemaType.PROTOBUF
        }

    def _frame(self, protobuf_ids: Iterable[bytes]) -> Column:
        data = self.data()
        first = functions.substring(data, 1, 1)
        size = (
            functions.when(first == functions.lit(b"\0"), ID_BYTES)
            .when(first == functions.lit(b"\1"), GUID_BYTES)
            .otherwise(0)
        )
        if protobuf_ids:
            # The path to a message begins with twice the number of its indexes.
            doubled = functions.conv(functions.hex(data.substr(size + 1, functions.lit(1))), 16, 10)
            path = 1 + functions.coalesce(
                (doubled.try_cast("int") / 2).cast("int"), functions.lit(0)
            )
            has_path = data.substr(functions.lit(1), size).isin(*protobuf_ids)
            size = functions.when(has_path, size + path).otherwise(size)
        return data.substr(functions.lit(1), size)


def with_header_frame(part: str) -> Column:
    """Return a key's or value's bytes after their frame, also if that came in a header."""
    header = f"try_element_at(filter(headers, each -> each.key = '{HEADERS[part]}'), -1)"
    return functions.expr(
        f"if(headers IS NULL, {part}, concat(coalesce({header}.value, X''), {part}))"
    )


def columns_of(codec: Codec) -> StructType:
    return plain(StructType.fromJson(codec.columns()))


def is_framed(data: Column) -> Column:
    return functions.substring(data, 1, 1).isin(b"\0", b"\1")
