"""S1, S2 and S16: the committed metadata and the votes, as no single node can vouch for them."""

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import NO_LEADER, Partition
from floodmark.metadata.view import MetadataView, decode_batches
from floodmark.protocol.ids import PartitionKey
from floodmark.raft.quorum import Quorum
from floodmark.raft.state import NO_VOTER, ElectionState
from floodmark.sim.history import Committed, LogCopy, Violation


class QuorumChecks:
    def __init__(self, config: NodeConfig) -> None:
        self.view = MetadataView(config)
        """Follows the furthest commit point of any node, one batch at a time."""
        self.leaders: dict[int, int] = {}
        self.elections = 0
        self._committed = Committed()
        self._copies: dict[int, LogCopy] = {}
        self._votes: dict[tuple[int, int], tuple[int, int]] = {}
        """By voter and how often its disk was wiped: the last epoch it voted in, and for whom."""
        self._compared: dict[int, int] = {}
        self._previous: dict[PartitionKey, Partition] = {}
        self.view.listeners.append(self._check_partitions)

    def check(self, quorum: Quorum) -> None:
        state, node_id, committed = quorum.state, quorum.state.node_id, self._committed
        copy = self._copies.get(node_id)
        if copy is None or copy.log is not quorum.log:
            copy = self._copies[node_id] = LogCopy(quorum.log)
        if state.leader_state is not None and self.leaders.get(state.epoch) != node_id:
            if state.epoch in self.leaders:
                raise Violation(
                    "S1", f"{self.leaders[state.epoch]} and {node_id} both lead epoch {state.epoch}"
                )
            self.leaders[state.epoch] = node_id
            copy.refresh()
            superseded = committed.batches and committed.batches[-1].leader_epoch > state.epoch
            if not superseded and not committed.is_held_by(copy):
                raise Violation(
                    "S1", f"{node_id} leads epoch {state.epoch} without all committed metadata"
                )
        if self._compared.get(node_id) != quorum.view.image.end_offset:
            self._compared[node_id] = quorum.view.image.end_offset
            self._check_image(node_id, quorum.view.image)
        if state.high_watermark <= copy.verified_offset:
            return
        copy.refresh()
        for batch in copy.between(copy.verified_offset, state.high_watermark):
            if batch.base_offset == committed.end_offset:
                committed.add(batch)
                found = quorum.log.read(batch.base_offset, batch.end_offset, 0, overshoot=True)
                assert found is not None
                self.view.apply(decode_batches(found.read()))
            elif committed.holding(batch.base_offset) != batch:
                raise Violation("S1", f"{node_id} committed other metadata at {batch.base_offset}")
        copy.verified_offset = state.high_watermark

    def check_vote(self, quorum: Quorum, wipes: int) -> None:
        """A voter shows a vote once it holds it for stored, so from then on it must keep it."""
        voter, stored = quorum.state.node_id, quorum.store.on_disk or ElectionState()
        epoch, candidate = self._votes.get((voter, wipes), (-1, NO_VOTER))
        if stored.epoch < epoch or (stored.epoch == epoch and stored.voted_for != candidate):
            raise Violation("S16", f"{voter} forgot its vote for {candidate} in epoch {epoch}")
        if stored.voted_for != NO_VOTER:
            self._votes[voter, wipes] = stored.epoch, stored.voted_for

    def _check_image(self, node_id: int, image: Image) -> None:
        truth = self.view.image
        if image.end_offset == truth.end_offset and _content(image) != _content(truth):
            raise Violation("S1", f"{node_id} has another image at offset {image.end_offset}")

    def _check_partitions(self, _: Changes) -> None:
        image = self.view.image
        active = image.active_brokers()
        for topic, index, partition in image.all_partitions():
            minimum = partition.required_in_sync(image.config_of(topic).min_insync_replicas)
            previous = self._previous.get((topic.topic_id, index), partition)
            self._previous[topic.topic_id, index] = partition
            self.elections += partition.leader not in (previous.leader, NO_LEADER)
            if problem := _flaw(partition, previous, minimum, active):
                raise Violation("S2", f"{topic.name}-{index} {problem}: {partition}")


def _content(image: Image) -> tuple[object, ...]:
    identity = (image.cluster_id, image.metadata_version, image.next_producer_id, image.voters)
    settings = (image.settings, image.broker_settings, image.group_settings, image.quotas)
    return identity, image.brokers, image.topics, settings


def _flaw(partition: Partition, previous: Partition, minimum: int, active: frozenset[int]) -> str:
    listed = partition.isr + partition.elr + partition.last_known_elr
    if len(set(listed)) < len(listed) or not set(listed) <= set(partition.replicas):
        return "lists a broker twice, or one that is no replica"
    if len(partition.isr) >= minimum and len(listed) > len(partition.isr):
        return "keeps eligible replicas beside a sufficient ISR"
    if not active.issuperset(partition.isr):
        return "has an inactive broker in its ISR"
    if partition.isr if partition.leader == NO_LEADER else partition.leader not in partition.isr:
        return "has a leader and an ISR that do not match"
    if partition != previous and (
        partition.partition_epoch <= previous.partition_epoch
        or partition.leader_epoch < previous.leader_epoch + (partition.leader != previous.leader)
    ):
        return "changed without raising its epochs"
    return ""
