"""S3-S8, S14 and S15: checked after every turn of every node."""

from dataclasses import dataclass, field

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Changes
from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.metadata.records import Partition
from floodmark.protocol.ids import PartitionKey
from floodmark.replication.replica import Replica
from floodmark.sim.contents import Contents
from floodmark.sim.history import Batch, Committed, LogCopy, Violation
from floodmark.sim.machine import Machine
from floodmark.sim.quorum_checks import QuorumChecks


@dataclass(slots=True)
class PartitionHistory:
    committed: Committed = field(default_factory=Committed)
    copies: dict[int, LogCopy] = field(default_factory=dict)
    written: dict[tuple[int, int], Batch] = field(default_factory=dict)
    """By offset and leader epoch."""
    contents: Contents = field(default_factory=Contents)
    leader_epochs: dict[int, int] = field(default_factory=dict)
    """By broker, the highest that its replica has been in."""
    acknowledged_offset: int = 0
    deleted_offset: int = 0
    """The furthest start of any replica's log."""
    smallest_minimum: int | None = None
    """None until the ISR has first been large enough."""


class Invariants:
    def __init__(self, machines: dict[int, Machine], config: NodeConfig) -> None:
        self.quorum = QuorumChecks(config)
        self.image = self.quorum.view.image
        self.within_budget = True
        """S5-S8 hold only while fewer than min.insync.replicas replicas are damaged at once."""
        self.cut_together: set[int] = set()
        """Brokers that have lost power with their rack. Their disks count once they are back."""
        self.checks_syncs = False
        self.waived: set[str] = set()
        self.watched_topics: set[str] = set()
        """Those whose committed records are remembered one by one."""
        self._histories: dict[PartitionKey, PartitionHistory] = {}
        self._machines = machines
        self._losses_before: dict[bytes, int] = {}
        self._incarnations: dict[int, bytes] = {}
        self._seen: dict[tuple[int, PartitionKey], object] = {}
        self._outdated: dict[PartitionKey, None] = {}
        self.quorum.view.listeners.append(self._note_changes)

    def history(self, key: PartitionKey) -> PartitionHistory:
        return self._histories.get(key) or self._histories.setdefault(key, PartitionHistory())

    def registered_since_last_loss(self, broker_id: int) -> bool:
        incarnation = self._incarnations.get(broker_id, b"")
        return self._losses_before.get(incarnation) == self._machines[broker_id].losses

    def check(self, machine: Machine) -> None:
        node = machine.node
        if node is None or node.quorum is None:
            return
        if node.broker is not None and not node.broker.halted:
            self._losses_before.setdefault(node.broker.incarnation, machine.losses)
            if node.broker.recovered:
                self._check_broker(machine)
        self.quorum.check(node.quorum)
        if "S16" not in self.waived:
            self.quorum.check_vote(node.quorum, machine.wipes)
        outdated, self._outdated = self._outdated, {}
        for key in outdated:
            if (partition := self.image.partition(key)) is not None:
                self._check_leader(key, partition)
                if self.within_budget:
                    self._check_copies(key, partition)

    def acknowledged(self, key: PartitionKey, offset: int, checksum: int, floor: int) -> None:
        """An acks=all write succeeded. Those acknowledged before it was sent end at `floor`."""
        history = self.history(key)
        batch = history.committed.holding(offset)
        if batch is None or (batch.base_offset, batch.checksum) != (offset, checksum):
            self._break("S8", key, f"acknowledged a write at {offset}, but committed {batch} there")
        elif offset < floor:
            self._break("S8", key, f"put a write at {offset}, before an earlier one")
        else:
            history.acknowledged_offset = max(history.acknowledged_offset, batch.end_offset)

    def told_latest(self, key: PartitionKey, offset: int, floor: int) -> None:
        if offset < floor:
            self._break("S8", key, f"gave {offset} as latest after acknowledging up to {floor}")

    def consumed(self, key: PartitionKey, batch: Batch, *, is_intact: bool) -> None:
        if not is_intact:
            self._break("S8", key, f"gave a consumer {batch}, which fails its CRC")
        elif not self.history(key).committed.includes(batch):
            self._break("S8", key, f"gave a consumer {batch}, which is not committed")

    def _break(self, invariant: str, key: PartitionKey, detail: str) -> None:
        if invariant not in self.waived and (
            self.within_budget or invariant in ("S3", "S4", "S15")
        ):
            topic = self.image.topics.get(key[0])
            raise Violation(
                invariant, f"{topic.name if topic else 'a deleted topic'}-{key[1]} {detail}"
            )

    def _note_changes(self, changes: Changes) -> None:
        self._outdated.update(changes.partitions)
        for broker in self.image.brokers.values():
            self._incarnations[broker.broker_id] = broker.incarnation
        if changes.brokers:
            self._outdated.update(dict.fromkeys(self._histories))

    def _check_broker(self, machine: Machine) -> None:
        assert machine.node is not None and machine.node.broker is not None
        broker = machine.node.broker
        logs, replicas, node_id = broker.store.logs, machine.replicas, machine.node_id
        if self._seen.get((node_id, (b"", 0))) != (broker, len(logs)):
            self._seen[node_id, (b"", 0)] = (broker, len(logs))
            for key, history in self._histories.items():
                if key not in logs and node_id in history.copies:
                    del history.copies[node_id]
                    self._outdated[key] = None
        for key, log in logs.items():
            replica = replicas.get(key)
            state: tuple[object, ...] = (log, log.start_offset, log.end_offset, log.truncations)
            if replica is not None:
                leadership = replica.leadership
                state += (
                    replica.high_watermark,
                    replica.partition,
                    leadership and leadership.maximal_isr,
                )
            if self._seen.get((node_id, key)) == state:
                continue
            self._seen[node_id, key], self._outdated[key] = state, None
            history = self.history(key)
            if node_id not in history.copies or history.copies[node_id].log is not log:
                history.copies[node_id] = LogCopy(log)
            for batch in history.copies[node_id].refresh():
                if not batch.thinned and (
                    history.written.setdefault((batch.base_offset, batch.leader_epoch), batch)
                    != batch
                ):
                    self._break("S3", key, f"has two batches at one offset and epoch: {batch}")
            if replica is not None:
                self._check_replica(node_id, replica, history)

    def _check_replica(self, node_id: int, replica: Replica, history: PartitionHistory) -> None:
        key, copy, committed = replica.key, history.copies[node_id], history.committed
        high_watermark = replica.high_watermark
        if not copy.start_offset <= high_watermark <= copy.end_offset:
            span = f"{copy.start_offset} to {copy.end_offset}"
            self._break(
                "S3", key, f"on {node_id} has high watermark {high_watermark} outside {span}"
            )
        self._check_positions(node_id, replica, history)
        for batch in copy.between(copy.verified_offset, high_watermark):
            if replica.leadership is not None and batch.base_offset == committed.end_offset:
                committed.add(batch)
                if self.checks_syncs:
                    self._check_survives_a_cut(replica, batch)
                if replica.topic_name in self.watched_topics:
                    history.contents.add(replica.log, batch)
                is_clients = min(batch.sequence) >= 0 and replica.topic_name not in INTERNAL_TOPICS
                original = committed.sequences.get(batch.sequence) if is_clients else None
                # A replica that was copied after the original was deleted cannot know of it.
                if original is not None and original.end_offset > history.deleted_offset:
                    self._break("S8", key, f"committed {batch} twice")
                committed.sequences[batch.sequence] = batch
            elif not committed.includes(batch):
                self._break("S6", key, f"on {node_id} counts {batch} as committed, which it is not")
        copy.verified_offset = high_watermark
        history.deleted_offset = max(history.deleted_offset, copy.start_offset)
        if copy.start_offset > committed.end_offset:
            self._break("S6", key, f"on {node_id} starts at {copy.start_offset}, past all commits")

    def _check_positions(self, node_id: int, replica: Replica, history: PartitionHistory) -> None:
        """What a follower said under an earlier leader may have been truncated since."""
        epoch, reached = replica.partition.leader_epoch, history.leader_epochs
        reached[node_id] = max(epoch, reached.get(node_id, epoch))
        for follower in replica.leadership.followers.values() if replica.leadership else ():
            if follower.position >= 0 and reached.get(follower.broker_id, -1) < epoch:
                detail = f"counts {follower.broker_id} in epoch {epoch}, which that has not seen"
                self._break("S15", replica.key, f"on {node_id} {detail}")

    def _check_survives_a_cut(self, leader: Replica, batch: Batch) -> None:
        """Within one rack it must be on two disks, since either may take over from the other."""
        assert leader.leadership is not None
        machines = [self._machines[each] for each in leader.leadership.maximal_isr]
        unsynced = [
            machine.node_id
            for machine in machines
            # What a restarted broker finds in its files counts as unsynced until its next flush.
            if (replica := machine.replicas.get(leader.key))
            and replica.host.broker_epoch == _broker_epoch_seen(leader, machine.node_id)
            and replica.log.flushed_offset < batch.end_offset
        ]
        racks = {machine.config.broker_rack for machine in machines}
        if len(racks) == 1 and len(machines) - len(unsynced) < min(2, len(machines)):
            self._break("S14", leader.key, f"committed {batch} in one rack, unsynced on {unsynced}")

    def _check_leader(self, key: PartitionKey, partition: Partition) -> None:
        machine = self._machines.get(partition.leader)
        replica = machine.replicas.get(key) if machine else None
        if replica is None or replica.leadership is None:
            return
        if replica.partition.leader_epoch != partition.leader_epoch:
            return
        leadership, end = replica.leadership, self.history(key).committed.end_offset
        electable = {*partition.isr, *partition.elr}
        if not leadership.under_min_isr and not electable <= set(leadership.maximal_isr):
            awaited = list(leadership.maximal_isr)
            self._break(
                "S4", key, f"could elect {sorted(electable)}, but its leader awaits {awaited}"
            )
        if leadership.epoch_start_offset <= replica.high_watermark < end:
            self._break("S8", key, f"would give {replica.high_watermark} as latest, not {end}")

    def _check_copies(self, key: PartitionKey, partition: Partition) -> None:
        history = self.history(key)
        committed = history.committed
        listed = partition.isr + partition.elr + partition.last_known_elr
        known = [each for each in listed if self.registered_since_last_loss(each)]
        complete = [each for each in known if committed.is_held_by(history.copies.get(each))]
        for member in partition.isr + partition.elr:
            if member in known and member not in complete:
                detail = f"could elect {member}, which lacks records below {committed.end_offset}"
                self._break("S5", key, f"{detail}: {partition}")
        awaited = self.cut_together.intersection(listed).difference(known)
        if committed.batches and not complete and not awaited:
            self._break("S7", key, f"lists no replica that has every committed record: {partition}")

        config = self.image.config_of(self.image.topics[key[0]])
        minimum = partition.required_in_sync(config.min_insync_replicas)
        if history.smallest_minimum is not None or len(partition.isr) >= minimum:
            history.smallest_minimum = min(minimum, history.smallest_minimum or minimum)
            if len(listed) < history.smallest_minimum:
                self._break("S7", key, f"lists fewer than {history.smallest_minimum}: {partition}")


def _broker_epoch_seen(leader: Replica, broker_id: int) -> int:
    assert leader.leadership is not None
    follower = leader.leadership.followers.get(broker_id)
    return leader.host.broker_epoch if follower is None else follower.broker_epoch
