"""Sets and removes the throttle of a plan, in the settings that Kafka's own tool uses."""

from collections.abc import Iterable, Sequence

from floodmark.admin.reassignment.plan import Reassignment
from floodmark.admin.settings import alter_broker, alter_topic
from floodmark.admin.snapshot import ClusterSnapshot
from floodmark.client.connections import Connections
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable

RATES = ("leader.replication.throttled.rate", "follower.replication.throttled.rate")
LISTS = ("leader.replication.throttled.replicas", "follower.replication.throttled.replicas")


async def set_throttle(
    connections: Connections,
    snapshot: ClusterSnapshot,
    reassignments: Sequence[Reassignment],
    rate: int,
) -> None:
    states = {(each.topic, each.partition): each for each in snapshot.partitions}
    lists: dict[str, tuple[list[str], list[str]]] = {}
    for reassignment in reassignments:
        state = states[reassignment.topic_partition]
        sources = [each for each in state.replicas if each not in state.adding]
        leaders, followers = lists.setdefault(reassignment.topic, ([], []))
        leaders += [f"{reassignment.partition}:{each}" for each in sources]
        followers += [
            f"{reassignment.partition}:{each}"
            for each in reassignment.replicas
            if each not in sources
        ]
    for broker in snapshot.brokers.values():
        if broker.serves:
            await alter_broker(connections, broker.id, dict.fromkeys(RATES, str(rate)))
    for topic, listed in lists.items():
        await alter_topic(connections, topic, dict(zip(LISTS, map(",".join, listed), strict=True)))


async def remove_throttle(
    connections: Connections, snapshot: ClusterSnapshot, topics: Iterable[str]
) -> None:
    for topic in sorted(set(topics) & {each.topic for each in snapshot.partitions}):
        await alter_topic(connections, topic, dict.fromkeys(LISTS))
    for broker in snapshot.brokers.values():
        try:
            await alter_broker(connections, broker.id, dict.fromkeys(RATES))
        except (FloodmarkError, Unreachable):
            # Apache Kafka cannot change a broker that is down. Without the lists, a rate is idle.
            if broker.serves:
                raise
