"""Sets and removes the throttle of a plan, in the settings that Kafka's own tool uses."""

from collections.abc import Iterable, Sequence

from floodmark.admin.connections import Connections
from floodmark.admin.moves.plan import Move
from floodmark.admin.settings import alter_broker, alter_topic
from floodmark.admin.survey import Survey
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable

RATES = ("leader.replication.throttled.rate", "follower.replication.throttled.rate")
LISTS = ("leader.replication.throttled.replicas", "follower.replication.throttled.replicas")


async def set_throttle(
    connections: Connections, survey: Survey, moves: Sequence[Move], rate: int
) -> None:
    states = {(each.topic, each.partition): each for each in survey.partitions}
    lists: dict[str, tuple[list[str], list[str]]] = {}
    for move in moves:
        state = states[move.place]
        sources = [each for each in state.replicas if each not in state.adding]
        leaders, followers = lists.setdefault(move.topic, ([], []))
        leaders += [f"{move.partition}:{each}" for each in sources]
        followers += [f"{move.partition}:{each}" for each in move.replicas if each not in sources]
    for broker in survey.brokers.values():
        if broker.serves:
            await alter_broker(connections, broker.id, dict.fromkeys(RATES, str(rate)))
    for topic, listed in lists.items():
        await alter_topic(connections, topic, dict(zip(LISTS, map(",".join, listed), strict=True)))


async def remove_throttle(connections: Connections, survey: Survey, topics: Iterable[str]) -> None:
    for topic in sorted(set(topics) & {each.topic for each in survey.partitions}):
        await alter_topic(connections, topic, dict.fromkeys(LISTS))
    for broker in survey.brokers.values():
        try:
            await alter_broker(connections, broker.id, dict.fromkeys(RATES))
        except (FloodmarkError, Unreachable):
            # Apache Kafka cannot change a broker that is down. Without the lists, a rate is idle.
            if broker.serves:
                raise
