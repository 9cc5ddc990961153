"""The schemas that a topic's values or keys are known to have, by the frames that name them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.types import plain
from floodmark.registry.codecs import Codecs
from floodmark.registry.writers import latest_schema, subject_of
from floodmark.schemas.framing import GUID_BYTES, HEADERS, ID_BYTES, SchemaId, id_bytes
from floodmark.schemas.schema import BadValue, Codec, SchemaType, Source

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

    def learn(self, samples: Iterable[bytes]) -> None:
        """Take in the subject's latest version, and the schemas that these bytes begin with."""
        found, samples = {}, [*self.codecs, *samples]
        with self.registry.client() as client:
            if latest := latest_schema(client, self._subject):
                self.newest = self.sources[latest.id] = latest.source
            codecs = Codecs(client, self.sources, self.newest)
            for data in samples:
                with suppress(BadValue):
                    codec, payload = codecs.open(data)
                    found[data[: len(data) - len(payload)]] = codec
            frames = sorted(found, reverse=True)
            # Only records tell which of a Protobuf file's messages is in use.
            if latest and not (found and latest.source.type is SchemaType.PROTOBUF):
                with suppress(BadValue):
                    found[latest.frame] = codecs.open(latest.frame)[0]
                    frames.insert(0, latest.frame)
        self.codecs = {each: found[each] for each in frames}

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
        """Where versions disagree on a type, the newest is right."""
        tables = map(columns_of, self.codecs.values())
        return reduce(widened, tables) if self.codecs else None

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
