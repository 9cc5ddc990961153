"""What is wrong with a cluster, and waiting until nothing is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from floodmark.admin.quorum import ask_for_quorum
from floodmark.admin.snapshot import SNAPSHOT_TIMEOUT, ClusterSnapshot, Condition, PartitionState
from floodmark.admin.wording import counted
from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError
from floodmark.client.retries import with_retries
from floodmark.protocol.messages import metadata
from floodmark.runtime.world import Address

QUORUM_LOST = (
    "The metadata quorum is lost: no controller answers. No leader can be elected and no ISR can "
    "change, so leaders and ISRs are shown as they were last known."
)
_BROKER_TROUBLE = {
    "down": "is down",
    "silent": "does not answer",
    "fenced": "runs, but is fenced: the controller does not hear from it",
}
_PARTITION_TROUBLE = {
    Condition.OFFLINE: "without a leader",
    Condition.UNDER_MINIMUM: "under min.insync.replicas, refusing writes with acks=all",
    Condition.DAMAGED: "with a damaged replica, which is being mended",
    Condition.UNDER_REPLICATED: "with a replica out of sync",
}


@dataclass(frozen=True, slots=True)
class BrokerSummary:
    id: int
    address: str
    rack: str | None
    state: str
    leads: int
    replicas: int
    free_bytes: int | None


def broker_summaries(snapshot: ClusterSnapshot) -> list[BrokerSummary]:
    leads = Counter(each.leader for each in snapshot.partitions)
    holds = Counter(replica for each in snapshot.partitions for replica in each.replicas)
    return [
        BrokerSummary(
            each.id,
            str(each.address),
            each.rack,
            "no quorum" if snapshot.quorum is None and each.serves else each.state,
            leads[each.id],
            holds[each.id],
            each.free_bytes,
        )
        for each in snapshot.brokers.values()
    ]


def unhealthy_partitions(snapshot: ClusterSnapshot) -> list[PartitionState]:
    """Worst first, and users' topics before those that the cluster and the pipeline keep."""
    return sorted(
        (each for each in snapshot.partitions if each.condition != Condition.HEALTHY),
        key=lambda each: (list(Condition).index(each.condition), each.topic[0] == "_"),
    )


def is_critical(snapshot: ClusterSnapshot) -> bool:
    """Some writes or reads cannot be made."""
    stuck = (Condition.OFFLINE, Condition.UNREADABLE, Condition.UNDER_MINIMUM)
    return (
        snapshot.quorum is None
        or any(each.condition in stuck for each in snapshot.partitions)
        or any(each.disk_is_full for each in snapshot.brokers.values())
    )


def problems(snapshot: ClusterSnapshot) -> list[str]:
    """Return a sentence for each, worst first."""
    found = [] if snapshot.quorum else [QUORUM_LOST]
    found += [
        f"{state.name} is unreadable at {each.offsets}: {each.path} on broker {each.broker} is "
        "damaged, and no good copy is found."
        for state in snapshot.partitions
        for each in state.unreadable
    ]
    found += [
        f"The disk of broker {each.id} is full: it refuses writes until there is room."
        for each in snapshot.brokers.values()
        if each.disk_is_full
    ]
    counts = Counter(each.condition for each in snapshot.partitions)
    found += [
        f"{counted(counts[condition], 'partition')} {words}."
        for condition, words in _PARTITION_TROUBLE.items()
        if counts[condition]
    ]
    troubled = {each.id: each.state for each in snapshot.brokers.values() if not each.serves}
    found += [f"Broker {each} {_BROKER_TROUBLE[state]}." for each, state in troubled.items()]
    found += [
        f"Voter {each.id} is out of touch with the controller."
        for each in (snapshot.quorum.voters if snapshot.quorum else ())
        if not each.in_touch and each.id not in troubled
    ]
    return found


async def wait_until_replicated(
    connections: Connections, addresses: Sequence[Address], timeout: float
) -> None:
    """Ask every broker, since one with old metadata may list a replica that has since left."""

    async def check() -> None:
        for address in addresses:
            if await ask_for_quorum(connections, address, SNAPSHOT_TIMEOUT) is None:
                raise RetriableError(f"the broker at {address} reaches no controller")
            request = metadata.MetadataRequest(topics=None)
            reply = await connections.request_at(address, metadata.API, request, SNAPSHOT_TIMEOUT)
            if not set(addresses) <= set(connections.brokers.values()):
                raise RetriableError("a broker is fenced")
            for topic in reply.topics:
                for each in topic.partitions:
                    if each.error_code or set(each.isr_nodes) != set(each.replica_nodes):
                        raise RetriableError(f"{topic.name}-{each.partition_index} is not in sync")

    await with_retries(check, timeout)
