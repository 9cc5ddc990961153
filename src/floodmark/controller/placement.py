"""Where a new partition's replicas go.

They are spread over racks before brokers, so that one rack's failure takes as few as it can, and
the least loaded broker comes first, so that leadership is spread too (E9).
"""

from collections import Counter
from collections.abc import Sequence

from floodmark.metadata.image import Image
from floodmark.protocol.errors import ApiError, ErrorCode


class Placer:
    """Spreads each partition over as many racks as it can, and within that gives it the brokers
    that have least: of this topic first, then of all topics."""

    def __init__(self, image: Image) -> None:
        self._brokers = sorted(
            each.broker_id
            for each in image.brokers.values()
            if each.fenced or not each.shutting_down
        )
        # A broker without a rack shares none with another.
        self._racks = {key: each.rack or key for key, each in image.brokers.items()}
        self._active = image.active_brokers()
        self._preferred: Counter[int] = Counter()
        self._held: Counter[int] = Counter()
        self._successions: Counter[tuple[int, ...]] = Counter()
        for _, _, partition in image.all_partitions():
            self._count(partition.replicas)

    def place(
        self, partitions: int, replication_factor: int, existing: Sequence[tuple[int, ...]] = ()
    ) -> list[tuple[int, ...]]:
        if replication_factor > len(self._brokers) or not self._active:
            raise ApiError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"A replication factor of {replication_factor} needs that many brokers, one of "
                f"them running: {len(self._brokers)} are registered and {len(self._active)} run.",
            )
        preferred = Counter(replicas[0] for replicas in existing)
        held = Counter(replica for replicas in existing for replica in replicas)
        placed: list[tuple[int, ...]] = []
        # In so many turns, each broker can lead once with each other one as its successor.
        cycle, was_even = len(self._active) * max(len(self._active) - 1, 1), not existing
        while len(placed) < partitions:
            for _ in range(min(cycle, partitions - len(placed))):
                replicas = self._place_one(replication_factor, preferred, held)
                preferred[replicas[0]] += 1
                held.update(replicas)
                self._count(replicas)
                placed.append(replicas)
            is_even = all(
                len({counts[each] for each in self._active}) == 1 for counts in (preferred, held)
            )
            if was_even and is_even and len(self._active) == len(self._brokers):
                # Repeating it keeps all even, and thousands of choices would stall the node.
                repeats = (partitions - len(placed)) // cycle
                for replicas in placed[-cycle:]:
                    self._count(replicas, repeats)
                placed += placed[-cycle:] * repeats
            was_even = is_even
        return placed

    def _place_one(self, size: int, preferred: Counter[int], held: Counter[int]) -> tuple[int, ...]:
        first = min(
            self._active,
            key=lambda each: (preferred[each], held[each], self._preferred[each], each),
        )
        candidates = sorted(
            (each for each in self._brokers if each != first),
            key=lambda each: (
                each not in self._active,
                held[each],
                # A broker whose turn to lead is still to come will get a replica by that.
                -preferred[each],
                self._held[each],
            ),
        )
        others, racks = [], Counter([self._racks[first]])
        for _ in range(size - 1):
            others.append(min(candidates, key=lambda each: racks[self._racks[each]]))
            candidates.remove(others[-1])
            racks[self._racks[others[-1]]] += 1
        # The second replica takes over from the first, so spread that load too.
        others.sort(key=lambda each: (each not in self._active, self._successions[first, each]))
        return (first, *others)

    def _count(self, replicas: tuple[int, ...], times: int = 1) -> None:
        self._preferred[replicas[0]] += times
        self._successions[replicas[:2]] += times
        for replica in replicas:
            self._held[replica] += times
