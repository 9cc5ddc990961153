"""The cluster's health, its brokers, and what has happened."""

from floodmark.admin import health
from floodmark.admin.inspection import recent_events, with_partition
from floodmark.admin.snapshot import ClusterSnapshot, PartitionState
from floodmark.cluster.faults import Faults
from floodmark.console.sources import OFTEN, Document, Sources
from floodmark.protocol.private import Event

MAX_EVENTS = 80
MAX_UNHEALTHY = 50
UNKNOWN = "unknown"


def condition_of(snapshot: ClusterSnapshot, state: PartitionState) -> str:
    """Without a quorum, or a leader to ask for changes, the ISR says nothing of who is in sync."""
    leader = snapshot.brokers.get(state.leader)
    if snapshot.quorum is None or (leader is not None and not leader.answers):
        return UNKNOWN
    return state.condition


def timeline(events: list[Event]) -> list[tuple[int, str]]:
    return [(each.at_ms, with_partition(each)) for each in events[-MAX_EVENTS:]]


async def summary(sources: Sources) -> Document:
    reading = await sources.snapshot()
    snapshot = reading.value
    unhealthy = health.unhealthy_partitions(snapshot)
    return {
        "age": reading.age,
        "problems": health.problems(snapshot),
        "critical": health.is_critical(snapshot),
        "controller": snapshot.quorum and snapshot.quorum.leader,
        "brokers": health.broker_summaries(snapshot),
        "topic_count": len({each.topic for each in snapshot.partitions}),
        "partition_count": len(snapshot.partitions),
        "unhealthy_count": len(unhealthy),
        "unhealthy": [
            {
                "topic": each.topic,
                "partition": each.partition,
                "condition": condition_of(snapshot, each),
                "isr": each.isr,
                "replicas": each.replicas,
            }
            for each in unhealthy[:MAX_UNHEALTHY]
        ],
    }


async def events(sources: Sources) -> Document:
    async def read() -> list[Event]:
        brokers = (await sources.snapshot()).value.brokers.values()
        return await recent_events(
            sources.connections, (each.address for each in brokers if each.answers)
        )

    reading = await sources.cache.get("events", OFTEN, read)
    return {"age": reading.age, "timeline": timeline(reading.value)}


def local_nodes(faults: Faults | None) -> Document:
    """Read without the lock, so that the page is not held up while a node starts."""
    if faults is None:
        return {"states": {}, "journal": []}
    states = {}
    for node_id, process in list(faults.nodes.processes.items()):
        is_isolated = node_id in faults.nodes.links.isolated
        states[node_id] = (
            ("isolated" if is_isolated else "running") if process.running else "killed"
        )
    return {"states": states, "journal": faults.journal[-MAX_EVENTS:]}
