"""The list of topics, and one topic's partitions."""

from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from msgspec import Struct

from floodmark.admin.explanation import explain
from floodmark.admin.inspection import inspect_topic
from floodmark.admin.snapshot import Condition
from floodmark.admin.topics import create_topic
from floodmark.client.errors import unknown
from floodmark.client.offsets import known_offsets
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.console.sources import OFTEN, SELDOM, TIMEOUT, Document, Sources
from floodmark.console.views.cluster import condition_of, timeline

PARTITIONS_PER_PAGE = 12


class Place(Struct):
    topic: str
    partition: int = 0


class NewTopic(Struct):
    name: str
    partitions: int | None = None
    settings: dict[str, str] = {}


async def topic_list(sources: Sources) -> Document:
    reading = await sources.snapshot()
    read = partial(known_offsets, sources.connections, None, TIMEOUT)
    snapshot, spans = reading.value, (await sources.cache.get("offsets", SELDOM, read)).value
    rows = []
    for name, found in groupby(snapshot.partitions, lambda each: each.topic):
        states = sorted(found, key=lambda each: list(Condition).index(each.condition))
        known = [each for each in spans.get(name, ()) if each is not None]
        rows.append(
            {
                "name": name,
                "partitions": len(states),
                "replicas": len(states[0].replicas),
                "offsets": sum(map(len, known)) if len(known) == len(states) else None,
                "condition": condition_of(snapshot, states[0]),
                "worst": states[0].partition,
                "unhealthy": sum(each.condition != Condition.HEALTHY for each in states),
            }
        )
    return {"age": reading.age, "topics": rows}


async def topic(sources: Sources, place: Place) -> Document:
    """Return the page of partitions that the chosen one is on."""
    surveyed = await sources.snapshot()
    snapshot = surveyed.value
    if place.topic not in (names := {each.topic for each in snapshot.partitions}):
        raise unknown("topic", place.topic, names)
    snapshot.of_topic(place.topic, place.partition)
    whole = snapshot.of_topic(place.topic)
    first = place.partition - place.partition % PARTITIONS_PER_PAGE
    shown = whole[first : first + PARTITIONS_PER_PAGE]
    read = partial(inspect_topic, sources.connections, snapshot, shown, TIMEOUT)
    reading = await sources.cache.get((place.topic, first, len(shown)), OFTEN, read)
    inspection = reading.value
    return {
        "age": max(surveyed.age, reading.age),
        "count": len(whole),
        "page_size": PARTITIONS_PER_PAGE,
        "unhealthy": [each.partition for each in whole if each.condition != Condition.HEALTHY],
        "partitions": [
            asdict(each)
            | {
                "condition": condition_of(snapshot, each),
                "views": inspection.views[each.partition],
                "explanation": explain(
                    snapshot, each, inspection, sources.command_options, _in_utc
                ),
            }
            for each in shown
        ],
        "traffic": {"at": reading.taken_at, "in": inspection.bytes_in, "out": inspection.bytes_out},
        "timeline": timeline(inspection.events),
    }


async def create(sources: Sources, new: NewTopic) -> Document:
    await create_topic(
        sources.connections, new.name, new.partitions, new.settings, False, REQUEST_TIMEOUT
    )
    return {}


def _in_utc(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
