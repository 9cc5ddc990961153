"""Pages of a topic's committed records, and searches among them.

The server keeps nothing between pages. Each reply says which offsets are still to be read, and the
page sends those back to go on, or stops by not asking.
"""

import asyncio
import time
from collections.abc import Iterable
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

Span = tuple[int, int, int | None]
"""A partition, a first offset and perhaps an end."""


class Search(Struct, frozen=True):
    topic: str
    partition: int | None = None
    key: str = ""
    text: str = ""
    field: str = ""
    start: str = ""
    """An offset or a time to read forwards from. Without one, the newest come first."""
    spans: tuple[Span, ...] | None = None
    """Given if only these are to be read."""

    @property
    def is_for_the_newest(self) -> bool:
        return not (self.key or self.text or self.field or self.start or self.spans)


async def search(sources: Sources, wanted: Search) -> Document:
    if not wanted.is_for_the_newest:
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
    # Read first, so that whatever it has beyond the committed offsets is in an open transaction.
    written = {} if wanted.spans else await _written_offsets(sources, wanted.topic)
    known = await readable_offsets(sources, wanted.topic, wanted.partition)
    readable = {index: span for index, span in known.items() if span is not None}
    asked = wanted.spans or await _first_spans(sources, wanted, known)
    # Retention may have come since the last page.
    spans = {
        index: range(max(start, span.start), span.stop if stop is None else min(stop, span.stop))
        for index, start, stop in asked
        if (span := readable.get(index)) is not None
    }
    waiting = [each for each in asked if each[0] in known and each[0] not in readable]
    offsets_waiting = sum(stop - start for _, start, stop in waiting if stop is not None)

    expected = SEARCHED_AT_ONCE if matcher else PAGE_SIZE
    scan = Scan(sources.connections, wanted.topic, spans, expected, newest_first=not wanted.start)
    decoder = RecordDecoder(sources.registry, sources.schemas)
    rows = await _one_page(scan, expected, matcher, decoder)
    remaining = [(index, span.start, span.stop) for index, span in scan.remaining.items()]
    return {
        "records": rows,
        "page_size": PAGE_SIZE,
        "remaining": remaining + waiting,
        "offsets": _count(spans) + offsets_waiting,
        "offsets_left": _count(scan.remaining) + offsets_waiting,
        "ends": [(index, span.stop) for index, span in readable.items()],
        "held_back": [
            (index, span.stop, written[index])
            for index, span in readable.items()
            if written.get(index, 0) > span.stop
        ],
        "unreadable": [index for index, _, _ in waiting],
        "undecoded": decoder.failure,
    }


async def _written_offsets(sources: Sources, topic: str) -> dict[int, int]:
    spans = (await known_offsets(sources.connections, [topic], TIMEOUT)).get(topic, ())
    return {index: span.stop for index, span in enumerate(spans) if span is not None}


async def _first_spans(sources: Sources, wanted: Search, indexes: Iterable[int]) -> list[Span]:
    target = parse_start(wanted.start.strip() or None, "the start")
    starts = dict.fromkeys(indexes, target.amount if target else 0)
    if target and target.kind == "time":
        connections = sources.connections
        starts = await target_offsets(connections, wanted.topic, wanted.partition, target, {})
    return [(index, start, None) for index, start in starts.items()]


async def _one_page(
    scan: Scan, expected: int, matcher: Matcher, decoder: RecordDecoder
) -> list[Document]:
    """Scan until a page is full, or the step's time is up and some progress can be shown."""

    def matching(records: list[ConsumerRecord]) -> list[tuple[ConsumerRecord, bool]]:
        pairs = ((decoder.as_json(each), each) for each in records)
        return [(each, each.value != raw.value) for each, raw in pairs if matcher.matches(each)]

    found: list[tuple[ConsumerRecord, bool]] = []
    deadline, offsets = time.monotonic() + STEP_SECONDS, _count(scan.remaining)
    taken, size = [], 0
    async with aclosing(scan.records()) as records:
        async for record in records:
            if record is not None:
                taken.append(record)
                size += record.size
            if len(taken) >= expected or size > MAX_BYTES_AT_ONCE:
                found += await asyncio.to_thread(matching, taken)
                taken, size = [], 0
            is_late = time.monotonic() > deadline and _count(scan.remaining) < offsets
            if len(found) >= PAGE_SIZE or is_late:
                break
    found += await asyncio.to_thread(matching, taken)
    for record, _ in reversed(found[PAGE_SIZE:]):
        scan.go_back_to(record)
    return [_row(*each) for each in found[:PAGE_SIZE]]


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
