"""One record in full, and writing one."""

import asyncio
import re
from contextlib import suppress
from itertools import accumulate

from msgspec import DecodeError, Struct, json

from floodmark.client import few_records
from floodmark.client.errors import RetriableError, unknown
from floodmark.client.fetching import ConsumerRecord, read_some
from floodmark.console.sources import Document, Sources
from floodmark.console.views.records import readable_offsets
from floodmark.errors import UsageError
from floodmark.registry.client import RegistryClient
from floodmark.registry.decoding import RecordDecoder
from floodmark.registry.writers import latest_schema, subject_of
from floodmark.schemas.json_text import load_value
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import BadValue

MAX_INDENTED_BYTES = 16 * 1024 * 1024
"""Indenting can multiply a document's size by its depth."""
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')


class Place(Struct):
    topic: str
    partition: int
    offset: int


class NewRecord(Struct):
    topic: str
    value: str
    key: str | None = None
    partition: int | None = None
    with_schema: bool = False


async def record(sources: Sources, place: Place) -> Document:
    topic, index, offset = place.topic, place.partition, place.offset
    if (span := (await readable_offsets(sources, topic, index))[index]) is None:
        raise RetriableError(f"{topic}-{index} has no leader that answers")
    records: list[ConsumerRecord] = []
    if offset in span:
        stops = {index: offset + 1}
        records, _ = await read_some(
            sources.connections, topic, {index: offset}, committed=True, stops=stops
        )
    if not records or (raw := records[0]).offset != offset:
        raise unknown("committed record at offset", str(offset), (), f" of {topic}-{index}")
    decoder = RecordDecoder(sources.registry, sources.schemas)
    decoded = await asyncio.to_thread(decoder.as_json, raw)
    return {
        "timestamp": raw.timestamp,
        "key": _forms(raw.key, decoded.key),
        "value": _forms(raw.value, decoded.value),
        "headers": [(_forms(name, name), _forms(value, value)) for name, value in raw.headers],
        "undecoded": decoder.failure,
    }


async def write(sources: Sources, new: NewRecord) -> Document:
    key, value = None if new.key is None else new.key.encode(), new.value.encode()
    if new.with_schema:
        key, value = await asyncio.to_thread(_encoded, sources.registry, new.topic, key, value)
    await few_records.write(sources.connections, new.topic, new.partition, [(key, value)])
    return {}


def _forms(raw: bytes | None, decoded: bytes | None) -> Document | None:
    if raw is None or decoded is None:
        return None
    forms: dict[str, object] = {"base64": raw, "size": len(raw), "has_schema": decoded != raw}
    with suppress(UnicodeDecodeError, DecodeError, RecursionError):
        forms["text"] = text = decoded.decode()
        # This keeps each number's digits, which the browser's own parser would round.
        if _depth(text) * len(text) <= MAX_INDENTED_BYTES:
            forms["json"] = json.format(text)
    return forms


def _depth(json_text: str) -> int:
    steps = ((each in "[{") - (each in "]}") for each in _TOKENS.findall(json_text))
    return max(accumulate(steps), default=0)


def _encoded(
    registry: RegistryClient, topic: str, key: bytes | None, value: bytes
) -> tuple[bytes | None, bytes]:
    def framed(part: str, text: bytes) -> bytes | None:
        if (schema := latest_schema(registry, subject := subject_of(topic, part))) is None:
            return None
        try:
            return schema.frame + parse(schema.source).codec().encode(load_value(text))
        except BadValue as error:
            raise UsageError(f"the {part} does not fit subject {subject}: {error}") from None

    if (framed_value := framed("value", value)) is None:
        raise UsageError(f"there is no subject {subject_of(topic)} to write with")
    return key and (framed("key", key) or key), framed_value
