"""Chooses the fewest moves that reach a goal. No partition ends up on fewer racks than it could."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from floodmark.admin.moves.plan import Move, read_plan, unfinished_path
from floodmark.admin.refusals import brokers_text, unknown, unknown_broker
from floodmark.admin.survey import PartitionState, Place, Survey
from floodmark.errors import FloodmarkError


def drain(survey: Survey, drained: Collection[int]) -> list[Move]:
    holders = {each for state in survey.partitions for each in state.replicas}
    for each in set(drained) - survey.brokers.keys() - holders:
        raise unknown_broker(each, survey.brokers)
    layout = _Layout(survey, drained)
    for place, replicas in layout.replicas.items():
        for leaving in [each for each in replicas if each in drained]:
            layout.swap(place, leaving, layout.best_newcomer(place, drained))
    return layout.moves()


def balance(survey: Survey, excluded: Collection[int] = ()) -> list[Move]:
    """Even out the number of replicas on the brokers that serve."""
    for each in set(excluded) - survey.brokers.keys():
        raise unknown_broker(each, survey.brokers)
    layout = _Layout(survey, excluded)
    while layout.shift_one():
        pass
    return layout.moves()


def change_factor(survey: Survey, topic: str, factor: int) -> list[Move]:
    if not (states := survey.of_topic(topic)):
        raise unknown("topic", topic, {each.topic for each in survey.partitions})
    layout = _Layout(survey, ())
    for state in states:
        replicas = layout.replicas[place := (topic, state.partition)]
        while len(replicas) < factor:
            layout.swap(place, None, layout.best_newcomer(place, ()))
        while len(replicas) > factor:
            layout.swap(place, layout.least_needed(state), None)
    return layout.moves()


def still_needed(survey: Survey, moves: Iterable[Move]) -> list[Move]:
    """Check a plan from elsewhere against the cluster, and leave out what is already so."""
    states = {(each.topic, each.partition): each for each in survey.partitions}
    needed = []
    for move in moves:
        if (state := states.get(move.place)) is None:
            if not survey.of_topic(move.topic):
                raise unknown("topic", move.topic, {each.topic for each in survey.partitions})
            [state] = survey.of_topic(move.topic, move.partition)
        for each in set(move.replicas) - survey.brokers.keys():
            raise unknown_broker(each, survey.brokers)
        if move.replicas != state.replicas or state.adding or state.removing:
            needed.append(move)
    return needed


def unfinished(survey: Survey) -> list[Move]:
    """Return the plan that this machine keeps, and the moves in flight whoever began them."""
    path = unfinished_path(survey.cluster_id)
    kept = {each.place: each for each in (read_plan(path) if path.exists() else ())}
    moves = []
    for state in survey.partitions:
        if (place := (state.topic, state.partition)) in kept:
            moves.append(kept[place])
        elif state.adding or state.removing:
            moves.append(
                Move(*place, tuple(each for each in state.replicas if each not in state.removing))
            )
    return moves


class _Layout:
    def __init__(self, survey: Survey, excluded: Collection[int]) -> None:
        self._before = {(each.topic, each.partition): each.replicas for each in survey.partitions}
        self.replicas = {place: list(each) for place, each in self._before.items()}
        self._racks = {each.id: each.rack for each in survey.brokers.values()}
        self._usable = [
            each.id for each in survey.brokers.values() if each.serves and each.id not in excluded
        ]
        self._held: dict[int, dict[Place, None]] = {}
        self._topic_load: Counter[tuple[str, int]] = Counter()
        for place, replicas in self._before.items():
            for each in replicas:
                self._held.setdefault(each, {})[place] = None
                self._topic_load[place[0], each] += 1

    def swap(self, place: Place, leaving: int | None, joining: int | None) -> None:
        replicas = self.replicas[place]
        position = len(replicas) if leaving is None else replicas.index(leaving)
        replicas[position : position + 1] = [] if joining is None else [joining]
        if leaving is not None:
            del self._held[leaving][place]
            self._topic_load[place[0], leaving] -= 1
        if joining is not None:
            self._held.setdefault(joining, {})[place] = None
            self._topic_load[place[0], joining] += 1

    def best_newcomer(self, place: Place, leaving: Collection[int]) -> int:
        replicas = self.replicas[place]
        staying = [each for each in replicas if each not in leaving]
        if not (free := [each for each in self._usable if each not in replicas]):
            raise FloodmarkError(
                f"{place[0]}-{place[1]} has no broker to go to: all that could take a replica "
                f"({brokers_text(self._usable)}) have one. Add a broker, or have fewer replicas"
            )
        return min(
            free, key=lambda each: (self._neighbours(each, staying), *self._weight(place, each))
        )

    def least_needed(self, state: PartitionState) -> int:
        replicas = self.replicas[place := (state.topic, state.partition)]
        return max(
            replicas,
            key=lambda each: (
                each not in (state.isr or state.elr),
                self._neighbours(each, replicas),
                each != state.leader,
                *self._weight(place, each),
            ),
        )

    def shift_one(self) -> bool:
        """Move a replica from a fuller broker to an emptier one, if any may."""
        order = sorted(self._usable, key=self._load)
        for light in order:
            for heavy in reversed(order):
                if self._load(heavy) - self._load(light) < 2:
                    break
                if places := [
                    each for each in self._held[heavy] if self._may_shift(each, heavy, light)
                ]:
                    load = self._topic_load
                    place = max(
                        places, key=lambda each: load[each[0], heavy] - load[each[0], light]
                    )
                    self.swap(place, heavy, light)
                    return True
        return False

    def moves(self) -> list[Move]:
        """Each moved partition prefers the broker that leads the fewest of its topic."""
        changed = {
            place: each
            for place, each in self.replicas.items()
            if set(each) != set(self._before[place])
        }
        leads = Counter(
            (place[0], each[0]) for place, each in self._before.items() if place not in changed
        )
        moves = []
        for (topic, index), replicas in changed.items():
            first = min(replicas, key=lambda each: leads[topic, each])
            leads[topic, first] += 1
            moves.append(Move(topic, index, (first, *(each for each in replicas if each != first))))
        return moves

    def _may_shift(self, place: Place, heavy: int, light: int) -> bool:
        replicas = self.replicas[place]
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

    def _weight(self, place: Place, broker_id: int) -> tuple[int, int]:
        return self._topic_load[place[0], broker_id], self._load(broker_id)

    def _load(self, broker_id: int) -> int:
        return len(self._held.get(broker_id, ()))
