"""Pages of a topic's committed records, and searches among them.

The server keeps nothing between pages. Each reply says which offsets are still to be read, and the
page sends those back to go on, or stops by not asking.
"""

import asyncio
import time
from contextlib import aclosing
from functools import partial

from msgspec import Struct

from floodmark.admin.offset_reset import parse_start, target_offsets
from floodmark.client.errors import chosen_partitions
from floodmark.client.fetching import ConsumerRecord
from floodmark.client.metadata import existing_topic
from floodmark.client.offsets import known_offsets
from floodmark.client.scanning import Scan
from floodmark.console.matching import Matcher
from floodmark.console.sources import OFTEN, TIMEOUT, Document, Sources
from floodmark.registry.decoding import RecordDecoder

PAGE_SIZE = 50
STEP_SECONDS = 0.7
"""How long a search goes on before it reports its progress."""
SEARCHED_AT_ONCE = 5000
MAX_BYTES_AT_ONCE = 8 * 1024 * 1024
PREVIEW_LENGTH = 300


class Search(Struct, frozen=True):
    topic: str
    partition: int | None = None
    key: str = ""
    text: str = ""
    field: str = ""
    start: str = ""
    """An offset or a time to read forwards from. Without one, the newest come first."""
    spans: tuple[tuple[int, int, int | None], ...] | None = None
    """Each is a partition, a first offset and an end, if only these are to be read."""


async def search(sources: Sources, wanted: Search) -> Document:
    if wanted != Search(wanted.topic, wanted.partition):
        return await _search(sources, wanted)
    # Pages that follow a topic all ask for this.
    reading = await sources.cache.get(wanted, OFTEN, partial(_search, sources, wanted))
    return {"age": reading.age, **reading.value}


async def readable_offsets(
    sources: Sources, topic: str, partition: int | None
) -> dict[int, range | None]:
    if not (spans := (await known_offsets(sources.connections, [topic], TIMEOUT, True)).get(topic)):
        spans = [None] * len(await existing_topic(sources.connections, topic))
    return {index: spans[index] for index in chosen_partitions(topic, partition, len(spans))}


async def _search(sources: Sources, wanted: Search) -> Document:
    matcher = Matcher(wanted.key, wanted.text, wanted.field)
    known = await readable_offsets(sources, wanted.topic, wanted.partition)
    readable = {index: span for index, span in known.items() if span is not None}
    spans = await _spans_to_read(sources, wanted, readable)
    expected = SEARCHED_AT_ONCE if matcher else PAGE_SIZE
    scan = Scan(sources.connections, wanted.topic, spans, expected, newest_first=not wanted.start)
    decoder = RecordDecoder(sources.registry, sources.schemas)

    def matching(records: list[ConsumerRecord]) -> list[tuple[ConsumerRecord, bool]]:
        pairs = ((decoder.as_json(each), each) for each in records)
        return [(each, each.value != raw.value) for each, raw in pairs if matcher.matches(each)]

    found: list[tuple[ConsumerRecord, bool]] = []
    deadline, taken, size = time.monotonic() + STEP_SECONDS, [], 0
    async with aclosing(scan.records()) as records:
        async for record in records:
            if record is not None:
                taken.append(record)
                size += len(record.value or b"")
            if len(taken) >= expected or size > MAX_BYTES_AT_ONCE:
                found += await asyncio.to_thread(matching, taken)
                taken, size = [], 0
            is_late = time.monotonic() > deadline and _count(scan.remaining) < _count(spans)
            if len(found) >= PAGE_SIZE or is_late:
                break
    found += await asyncio.to_thread(matching, taken)
    remaining = scan.remaining
    for record, _ in found[PAGE_SIZE:]:
        remaining[record.partition] = _including(
            remaining.get(record.partition),
            record.offset,
            spans[record.partition],
            not wanted.start,
        )
    return {
        "records": [_row(*each) for each in found[:PAGE_SIZE]],
        "page_size": PAGE_SIZE,
        "remaining": [(index, span.start, span.stop) for index, span in remaining.items()],
        "offsets": _count(spans),
        "offsets_left": _count(remaining),
        "ends": [(index, span.stop, None) for index, span in readable.items()],
        "unreadable": sorted(known.keys() - readable.keys()),
        "undecoded": decoder.failure,
    }


async def _spans_to_read(
    sources: Sources, wanted: Search, readable: dict[int, range]
) -> dict[int, range]:
    limits = wanted.spans
    if limits is None and (target := parse_start(wanted.start.strip() or None, "a jump")):
        starts = dict.fromkeys(readable, target.amount)
        if target.kind == "time":
            connections = sources.connections
            starts = await target_offsets(connections, wanted.topic, wanted.partition, target, {})
        limits = tuple((index, start, None) for index, start in starts.items())
    if limits is None:
        return readable
    # Retention may have come in between.
    return {
        index: range(max(start, span.start), span.stop if stop is None else min(stop, span.stop))
        for index, start, stop in limits
        if (span := readable.get(index)) is not None
    }


def _including(left: range | None, offset: int, whole: range, newest_first: bool) -> range:
    """Give back a record that did not fit on the page, with all that the scan took after it."""
    if newest_first:
        return range(whole.start, max(offset + 1, left.stop if left else 0))
    return range(min(offset, left.start if left else offset), whole.stop)


def _count(spans: dict[int, range]) -> int:
    return sum(map(len, spans.values()))


def _row(record: ConsumerRecord, has_schema: bool) -> Document:
    return {
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "key": _preview(record.key),
        "value": _preview(record.value),
        "has_schema": has_schema,
        "headers": len(record.headers),
    }


def _preview(data: bytes | None) -> Document | None:
    if data is None:
        return None
    try:
        kind, text = "text", data.decode()
    except UnicodeDecodeError:
        kind, text = "hex", data[:PREVIEW_LENGTH].hex(" ")
    return {kind: text[:PREVIEW_LENGTH], "is_cut": len(text) > PREVIEW_LENGTH}
