"""What the page shows."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict

from floodmark.admin import group_reports, health
from floodmark.admin.explanation import explain
from floodmark.admin.inspection import inspect_topic, recent_events, with_partition
from floodmark.admin.record_text import as_text
from floodmark.admin.snapshot import describe_cluster_state
from floodmark.client.connections import Connections
from floodmark.client.errors import chosen_partitions
from floodmark.client.fetching import ConsumerRecord, read_some
from floodmark.client.metadata import existing_topic
from floodmark.client.offsets import offsets
from floodmark.cluster.faults import Faults
from floodmark.errors import FloodmarkError
from floodmark.metadata.names import INTERNAL_TOPICS

TIMEOUT = 1.0
"""Short, so that the page moves on while a broker is silent."""
PARTITIONS_PER_PAGE = 12
MAX_EVENTS = 80
MAX_GROUPS = 100
RECORDS_PER_PAGE = 20
MAX_TEXT_LENGTH = 2000

Document = Mapping[str, object]


def local_nodes(faults: Faults | None) -> Document | None:
    """Read without the lock, so that the page is not held up while a node starts."""
    if faults is None:
        return None
    nodes = faults.nodes
    states = {
        node_id: "killed"
        if not each.running
        else "isolated"
        if node_id in nodes.links.isolated
        else "running"
        for node_id, each in list(nodes.processes.items())
    }
    return {"states": states, "journal": faults.journal[-MAX_EVENTS:]}


async def cluster_state(connections: Connections, topic: str, page: int) -> Document:
    snapshot = await describe_cluster_state(connections, timeout=TIMEOUT)
    names = sorted(
        {each.topic for each in snapshot.partitions}, key=lambda name: (name[0] == "_", name)
    )
    if topic not in names:
        topic = next((name for name in names if name not in INTERNAL_TOPICS), "")
    state = {
        "problems": health.problems(snapshot),
        "critical": health.is_critical(snapshot),
        "controller": snapshot.quorum and snapshot.quorum.leader,
        "brokers": health.broker_summaries(snapshot),
        "topics": names,
        "troubled": sorted({each.topic for each in health.unhealthy_partitions(snapshot)}),
        "topic": topic,
    }
    whole = snapshot.of_topic(topic)
    pages = -(-len(whole) // PARTITIONS_PER_PAGE)
    page = max(min(page, pages - 1), 0)
    partitions, traffic = [], None
    if shown := whole[page * PARTITIONS_PER_PAGE :][:PARTITIONS_PER_PAGE]:
        inspection = await inspect_topic(connections, snapshot, shown, TIMEOUT)
        events = inspection.events
        traffic = {"in": inspection.bytes_in, "out": inspection.bytes_out}
        partitions = [
            asdict(each)
            | {
                "condition": each.condition,
                "views": inspection.views[each.partition],
                "explanation": explain(snapshot, each, inspection),
            }
            for each in shown
        ]
    else:
        events = await recent_events(
            connections, (each.address for each in snapshot.brokers.values() if each.answers)
        )
    timeline = [(each.at_ms, with_partition(each)) for each in events[-MAX_EVENTS:]]
    return state | {
        "page": page,
        "pages": pages,
        "partitions": partitions,
        "traffic": traffic,
        "timeline": timeline,
    }


async def group_lags(connections: Connections, topic: str) -> Document:
    lags = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT):
            for listed in (await group_reports.all_groups(connections))[:MAX_GROUPS]:
                found = await group_reports.positions(
                    group_reports.coordinator_of(connections, listed.group), kind=listed.type
                )
                if here := [each for each in found if each.topic == topic]:
                    lags[listed.group] = group_reports.total_lag(here)
            return {"groups": sorted(lags.items())}
    raise FloodmarkError("the groups' coordinators do not all answer")


async def records(connections: Connections, topic: str, index: int, offset: int | None) -> Document:
    """Without an offset, return the newest."""
    chosen = chosen_partitions(topic, index, len(await existing_topic(connections, topic)))
    [span] = await offsets(connections, topic, chosen, TIMEOUT, committed=True)
    first = min(
        max(span.stop - RECORDS_PER_PAGE if offset is None else offset, span.start), span.stop
    )
    stop, position = min(first + RECORDS_PER_PAGE, span.stop), first
    found: list[ConsumerRecord] = []
    while position < stop:
        messages, after = await read_some(connections, topic, {index: position}, committed=True)
        if after[index] == position:
            break
        found, position = found + messages, after[index]
    rows = [_row(each) for each in found if each.offset < stop]
    return {
        "start": span.start,
        "end": span.stop,
        "first": first,
        "stop": stop,
        "size": RECORDS_PER_PAGE,
        "records": rows,
    }


def _row(message: ConsumerRecord) -> Document:
    def shortened(data: bytes | None) -> str | None:
        if data is None or len(data) <= MAX_TEXT_LENGTH:
            return as_text(data)
        return f"{as_text(data[:MAX_TEXT_LENGTH])}… ({len(data):,} bytes)"

    return {
        "offset": message.offset,
        "timestamp": message.timestamp,
        "key": shortened(message.key),
        "value": shortened(message.value),
        "headers": [[shortened(name), shortened(value)] for name, value in message.headers],
    }
