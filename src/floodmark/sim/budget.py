"""How much damage a run may do while S5-S8 must still hold."""

from floodmark.metadata.image import Changes
from floodmark.protocol.ids import PartitionKey
from floodmark.sim.plan import Plan
from floodmark.sim.simulation import Simulation


class Budget:
    def __init__(self, sim: Simulation, plan: Plan) -> None:
        self._sim = sim
        self._plan = plan
        self._damaged: dict[int, list[PartitionKey]] = {}
        """By broker, the replicas that may have lost records and are not yet back in the ISR."""
        self._rotten: set[int] = set()
        """Brokers with a flipped bit. They may cut their logs at any time until it is mended."""
        self._wiped_voter: int | None = None
        sim.invariants.quorum.view.listeners.append(self._note_repairs)

    def spend(self, node_id: int, *, wipe: bool) -> bool:
        """Return whether a node may lose data now. If so, it is taken to have."""
        sim, plan = self._sim, self._plan
        loses_metadata = wipe and node_id in sim.controllers
        if loses_metadata and not self._may_wipe_voter(node_id):
            return False
        if node_id in sim.brokers and not plan.reckless:
            if len(self._affected() | {node_id}) >= plan.smallest_minimum:
                return False
            self._note_damage(node_id)
        if loses_metadata:
            self._wiped_voter = node_id
        return True

    def spend_on_rack(self, node_id: int) -> list[int]:
        """Return the brokers of this one's rack, if they may all lose power now (S14)."""
        racks = self._plan.racks
        if not self._plan.cuts_racks or self._affected() or node_id not in racks:
            return []
        brokers = [each for each in racks if racks[each] == racks[node_id]]
        for each in brokers:
            self._note_damage(each)
        return brokers

    def spend_on_flip(self, node_id: int) -> bool:
        """Beyond the budget there might be no good copy, and the run could never heal."""
        if self._plan.reckless or len(self._affected() | {node_id}) >= self._plan.smallest_minimum:
            return False
        self._rotten.add(node_id)
        return True

    def _affected(self) -> set[int]:
        for each in sorted(self._rotten):
            if not self._sim.machines[each].flips_in_use():
                self._rotten.remove(each)
                self._note_damage(each)
                self._note_repairs(Changes())
        return self._damaged.keys() | self._rotten

    def _note_damage(self, node_id: int) -> None:
        self._damaged[node_id] = [
            (topic.topic_id, index)
            for topic, index, partition in self._sim.image.all_partitions()
            if node_id in partition.replicas
        ]

    def _may_wipe_voter(self, node_id: int) -> bool:
        """Q12: the quorum survives the loss of one voter's disk at a time."""
        previous = self._wiped_voter
        others_count = previous is None or previous == node_id or self._has_rejoined(previous)
        return len(self._sim.voters) > 1 and others_count

    def _has_rejoined(self, node_id: int) -> bool:
        machine = self._sim.machines[node_id]
        return machine.ready and machine.is_among(self._sim.image.voters) is not False

    def _note_repairs(self, _: Changes) -> None:
        for broker, keys in list(self._damaged.items()):
            if not self._sim.invariants.registered_since_last_loss(broker):
                continue
            keys[:] = [
                key
                for key in keys
                if (partition := self._sim.image.partition(key))
                and broker in partition.replicas
                and broker not in partition.isr
            ]
            if not keys:
                del self._damaged[broker]
