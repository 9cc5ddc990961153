"""Chooses the fewest moves that reach a goal. No partition ends up on fewer racks than it could."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from floodmark.admin.reassignment.plan import Reassignment, read_plan, unfinished_path
from floodmark.admin.snapshot import ClusterSnapshot, PartitionState, TopicPartition
from floodmark.admin.wording import brokers_text, unknown_broker
from floodmark.client.errors import unknown
from floodmark.errors import FloodmarkError


def drain(snapshot: ClusterSnapshot, drained: Collection[int]) -> list[Reassignment]:
    holders = {each for state in snapshot.partitions for each in state.replicas}
    for each in set(drained) - snapshot.brokers.keys() - holders:
        raise unknown_broker(each, snapshot.brokers)
    layout = _Layout(snapshot, drained)
    for topic_partition, replicas in layout.replicas.items():
        for leaving in [each for each in replicas if each in drained]:
            layout.swap(topic_partition, leaving, layout.best_newcomer(topic_partition, drained))
    return layout.reassignments()


def balance(snapshot: ClusterSnapshot, excluded: Collection[int] = ()) -> list[Reassignment]:
    """Even out the number of replicas on the brokers that serve."""
    for each in set(excluded) - snapshot.brokers.keys():
        raise unknown_broker(each, snapshot.brokers)
    layout = _Layout(snapshot, excluded)
    while layout.shift_one():
        pass
    return layout.reassignments()


def change_factor(snapshot: ClusterSnapshot, topic: str, factor: int) -> list[Reassignment]:
    if not (states := snapshot.of_topic(topic)):
        raise unknown("topic", topic, {each.topic for each in snapshot.partitions})
    layout = _Layout(snapshot, ())
    for state in states:
        replicas = layout.replicas[topic_partition := (topic, state.partition)]
        while len(replicas) < factor:
            layout.swap(topic_partition, None, layout.best_newcomer(topic_partition, ()))
        while len(replicas) > factor:
            layout.swap(topic_partition, layout.least_needed(state), None)
    return layout.reassignments()


def still_needed(
    snapshot: ClusterSnapshot, reassignments: Iterable[Reassignment]
) -> list[Reassignment]:
    """Check a plan from elsewhere against the cluster, and leave out what is already so."""
    states = {(each.topic, each.partition): each for each in snapshot.partitions}
    needed = []
    for reassignment in reassignments:
        if (state := states.get(reassignment.topic_partition)) is None:
            if not snapshot.of_topic(reassignment.topic):
                raise unknown(
                    "topic", reassignment.topic, {each.topic for each in snapshot.partitions}
                )
            [state] = snapshot.of_topic(reassignment.topic, reassignment.partition)
        for each in set(reassignment.replicas) - snapshot.brokers.keys():
            raise unknown_broker(each, snapshot.brokers)
        if reassignment.replicas != state.replicas or state.adding or state.removing:
            needed.append(reassignment)
    return needed


def unfinished(snapshot: ClusterSnapshot) -> list[Reassignment]:
    """Return the plan that this machine keeps, and the moves in flight whoever began them."""
    path = unfinished_path(snapshot.cluster_id)
    kept = {each.topic_partition: each for each in (read_plan(path) if path.exists() else ())}
    reassignments = []
    for state in snapshot.partitions:
        if (topic_partition := (state.topic, state.partition)) in kept:
            reassignments.append(kept[topic_partition])
        elif state.adding or state.removing:
            reassignments.append(
                Reassignment(
                    *topic_partition,
                    tuple(each for each in state.replicas if each not in state.removing),
                )
            )
    return reassignments


class _Layout:
    def __init__(self, snapshot: ClusterSnapshot, excluded: Collection[int]) -> None:
        self._before = {(each.topic, each.partition): each.replicas for each in snapshot.partitions}
        self.replicas = {
            topic_partition: list(each) for topic_partition, each in self._before.items()
        }
        self._racks = {each.id: each.rack for each in snapshot.brokers.values()}
        self._usable = [
            each.id for each in snapshot.brokers.values() if each.serves and each.id not in excluded
        ]
        self._held: dict[int, dict[TopicPartition, None]] = {}
        self._topic_load: Counter[tuple[str, int]] = Counter()
        for topic_partition, replicas in self._before.items():
            for each in replicas:
                self._held.setdefault(each, {})[topic_partition] = None
                self._topic_load[topic_partition[0], each] += 1

    def swap(
        self, topic_partition: TopicPartition, leaving: int | None, joining: int | None
    ) -> None:
        replicas = self.replicas[topic_partition]
        position = len(replicas) if leaving is None else replicas.index(leaving)
        replicas[position : position + 1] = [] if joining is None else [joining]
        if leaving is not None:
            del self._held[leaving][topic_partition]
            self._topic_load[topic_partition[0], leaving] -= 1
        if joining is not None:
            self._held.setdefault(joining, {})[topic_partition] = None
            self._topic_load[topic_partition[0], joining] += 1

    def best_newcomer(self, topic_partition: TopicPartition, leaving: Collection[int]) -> int:
        replicas = self.replicas[topic_partition]
        staying = [each for each in replicas if each not in leaving]
        if not (free := [each for each in self._usable if each not in replicas]):
            raise FloodmarkError(
                f"{topic_partition[0]}-{topic_partition[1]} has no broker to go to: "
                "all that could take a replica "
                f"({brokers_text(self._usable)}) have one. Add a broker, or have fewer replicas"
            )
        return min(
            free,
            key=lambda each: (
                self._neighbours(each, staying),
                *self._weight(topic_partition, each),
            ),
        )

    def least_needed(self, state: PartitionState) -> int:
        replicas = self.replicas[topic_partition := (state.topic, state.partition)]
        return max(
            replicas,
            key=lambda each: (
                each not in (state.isr or state.elr),
                self._neighbours(each, replicas),
                each != state.leader,
                *self._weight(topic_partition, each),
            ),
        )

    def shift_one(self) -> bool:
        """Move a replica from a fuller broker to an emptier one, if any may."""
        order = sorted(self._usable, key=self._load)
        for light in order:
            for heavy in reversed(order):
                if self._load(heavy) - self._load(light) < 2:
                    break
                if topic_partitions := [
                    each for each in self._held[heavy] if self._may_shift(each, heavy, light)
                ]:
                    load = self._topic_load
                    topic_partition = max(
                        topic_partitions,
                        key=lambda each: load[each[0], heavy] - load[each[0], light],
                    )
                    self.swap(topic_partition, heavy, light)
                    return True
        return False

    def reassignments(self) -> list[Reassignment]:
        """Each moved partition prefers the broker that leads the fewest of its topic."""
        changed = {
            topic_partition: each
            for topic_partition, each in self.replicas.items()
            if set(each) != set(self._before[topic_partition])
        }
        leads = Counter(
            (topic_partition[0], each[0])
            for topic_partition, each in self._before.items()
            if topic_partition not in changed
        )
        reassignments = []
        for (topic, index), replicas in changed.items():
            first = min(replicas, key=lambda each: leads[topic, each])
            leads[topic, first] += 1
            reassignments.append(
                Reassignment(topic, index, (first, *(each for each in replicas if each != first)))
            )
        return reassignments

    def _may_shift(self, topic_partition: TopicPartition, heavy: int, light: int) -> bool:
        replicas = self.replicas[topic_partition]
        if light in replicas:
            return False
        staying = [each for each in replicas if each != heavy]
        return self._neighbours(light, staying) <= self._neighbours(heavy, staying)

    def _neighbours(self, broker_id: int, others: Sequence[int]) -> int:
        rack = self._racks.get(broker_id)
        return (
            0
            if rack is None
            else sum(self._racks.get(each) == rack for each in others if each != broker_id)
        )

    def _weight(self, topic_partition: TopicPartition, broker_id: int) -> tuple[int, int]:
        return self._topic_load[topic_partition[0], broker_id], self._load(broker_id)

    def _load(self, broker_id: int) -> int:
        return len(self._held.get(broker_id, ()))
