"""Says in plain sentences why a partition is as it is, and what to do next."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from floodmark.admin.inspection import Inspection, moment
from floodmark.admin.snapshot import ClusterSnapshot, Condition, PartitionState
from floodmark.admin.wording import brokers_text, counted
from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.metadata.narration import LEADER, LEFT
from floodmark.protocol.private import Event, FollowerView, ReplicaView

NOTABLE_SILENCE_MS = 1000
COMMAND = ": floodmark "
"""Advice that suggests a command ends with it, after this."""
_HEADLINES = {
    Condition.OFFLINE: "has no leader: it can be neither read nor written",
    Condition.UNREADABLE: "has records that cannot be read",
    Condition.DAMAGED: "works, with a damaged replica",
    Condition.UNDER_MINIMUM: "refuses writes with acks=all",
    Condition.UNDER_REPLICATED: "works, with a replica out of sync",
    Condition.HEALTHY: "is healthy",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    headline: str
    reasons: list[str]
    advice: list[str]


def explain(
    snapshot: ClusterSnapshot,
    state: PartitionState,
    inspection: Inspection,
    command_options: str = "",
    time_text: Callable[[int], str] = moment,
) -> Explanation:
    """`command_options` end each suggested command, so that it reaches the same cluster."""
    events = [each for each in inspection.events if each.partition_index == state.partition]
    case = _Case(snapshot, state, inspection.views[state.partition], events, time_text)
    headline = _HEADLINES[state.condition]
    if state.leader in snapshot.brokers and not snapshot.brokers[state.leader].answers:
        headline = "has a leader that does not answer"
    elif state.leader in snapshot.brokers and snapshot.brokers[state.leader].disk_is_full:
        headline = "refuses writes, since its leader's disk is full"
    if snapshot.quorum is None:
        headline = f"was last known as {state.condition}, before the quorum was lost"
    if state.condition == Condition.OFFLINE:
        reasons = [*case.awaited(), *case.absentees(), case.forced_election()]
    else:
        reasons = [*case.leadership(), *case.absentees(), *case.commits()]
    advice = [each + command_options if COMMAND in each else each for each in case.advice()]
    return Explanation(f"{state.name} {headline}.", [*case.disks(), *reasons], advice)


def cost_of_force(snapshot: ClusterSnapshot, state: PartitionState, inspection: Inspection) -> str:
    return _Case(snapshot, state, inspection.views[state.partition], ()).forced_election()


@dataclass(frozen=True, slots=True)
class _Case:
    snapshot: ClusterSnapshot
    state: PartitionState
    views: Mapping[int, ReplicaView]
    events: Sequence[Event]
    time_text: Callable[[int], str] = moment

    def disks(self) -> Iterator[str]:
        for each in self.state.damage:
            outlook = (
                "No good copy is found, so nothing is deleted."
                if each.has_no_good_copy
                else "It is being copied again from another replica."
            )
            yield f"Broker {each.broker} cannot read {each.offsets} in {each.path}. {outlook}"
        if self.state.unreadable and self.state.topic in INTERNAL_TOPICS:
            yield "The groups or transactions that this partition stores cannot be loaded."
        for broker_id in self._full():
            yield f"The disk of broker {broker_id} is full."

    def leadership(self) -> Iterator[str]:
        state = self.state
        yield f"Broker {state.leader} leads, in epoch {state.leader_epoch}."
        if told := self._latest(LEADER, state.leader):
            yield told
        elif state.leader == state.replicas[0]:
            yield "It is the preferred leader: the first of the replicas."
        else:
            yield f"It took over from the preferred leader, broker {state.replicas[0]}."
        if not self._answers(state.leader):
            yield "It does not answer now, and only the controller can replace it."
        if state.adding or state.removing:
            target = (each for each in state.replicas if each not in state.removing)
            yield f"The partition is moving to {brokers_text(target)}."

    def absentees(self) -> Iterator[str]:
        for each in self.state.replicas:
            if each not in self.state.isr:
                past = self._latest(LEFT, each) or f"Broker {each} is not in the ISR."
                yield f"{past} {self._whereabouts(each)}"

    def commits(self) -> Iterator[str]:
        state, view = self.state, self.views.get(self.state.leader)
        mark = "The high watermark" + (f" ({view.high_watermark:,})" if view else "")
        waiting = view.end_offset - view.high_watermark if view else 0
        if len(state.isr) < state.minimum:
            yield (
                f"{mark} stands still: the ISR has {counted(len(state.isr), 'member')}, and "
                f"min.insync.replicas asks for {state.minimum}."
            )
        elif view is None:
            return
        elif waiting:
            slow = [each for each in view.followers if each.position < view.end_offset]
            slow = [each for each in slow if each.broker_id in state.isr]
            yield (
                f"{mark} waits for {' and '.join(map(_follower_text, slow)) or 'the controller'}. "
                "A follower that stays behind for replica.lag.time.max.ms leaves the ISR."
            )
        else:
            yield f"{mark} is at the end of the log: every record is committed."
        if waiting:
            yield f"Consumers cannot yet read the last {counted(waiting, 'record')}."
        if view and view.stable_offset < view.high_watermark:
            yield (
                f"An open transaction holds read_committed consumers at {view.stable_offset:,}, "
                "until it ends or its transaction.timeout.ms passes."
            )

    def awaited(self) -> Iterator[str]:
        state = self.state
        if told := self._latest(LEADER, state.leader):
            yield told
        if complete := state.elr or state.isr:
            yield (
                f"It awaits {brokers_text(complete, 'or')}, known to hold every committed record."
            )
        elif absent := [each for each in state.last_known_elr if not self._serves(each)]:
            yield (
                f"It awaits {brokers_text(absent)}. No replica is known to be complete, so the "
                f"logs of {brokers_text(state.last_known_elr)} must be compared."
            )
        else:
            yield (
                "No replica is known to be complete. With unclean.recovery.strategy=None, "
                "only an operator can have one elected."
            )

    def forced_election(self) -> str:
        running = [each for each in self.state.replicas if self._serves(each)]
        if not running:
            return "A forced election cannot help: no replica is running."
        ranks = {
            broker_id: (view.epochs[-1].epoch if view.epochs else -1, view.end_offset)
            for broker_id, view in self.views.items()
            if broker_id in running
        }
        if not ranks:
            lacking = brokers_text(running, "or")
            return f"A forced election would discard every record that {lacking} lacks."
        best = max(ranks, key=ranks.__getitem__)
        return (
            f"A forced election would choose broker {best}, and discard every record from offset "
            f"{ranks[best][1]:,} on, acknowledged or not. Only the absent replicas know how many "
            "there are."
        )

    def advice(self) -> Iterator[str]:
        state = self.state
        if self.snapshot.quorum is None:
            yield "Start the voters: more than half must run, and reach each other."
        for damage in state.unreadable:
            yield (
                f"Restore {damage.path} from a backup, while its broker is stopped. Or give up all "
                f"records below offset {damage.end_offset}, with Kafka's DeleteRecords. A "
                "compacted topic allows that only under cleanup.policy=compact,delete (set "
                "retention.ms=-1 with it), and loses each key that has no later value."
            )
        if full := self._full():
            yield (
                f"Make room on {brokers_text(full)}: delete a topic or other files, "
                "or lower retention.ms."
            )
        down = [each for each in state.replicas if not self._answers(each)]
        if down:
            yield f"Start or check {brokers_text(down)}."
        if cut_off := [
            each for each in state.replicas if each not in down and not self._serves(each)
        ]:
            yield f"Check the network between {brokers_text(cut_off)} and the controllers."
        if self.snapshot.quorum is None:
            return
        topic_partition = f"{state.topic} --partition {state.partition}"
        if state.condition == Condition.OFFLINE:
            if any(map(self._serves, state.replicas)):
                yield f"If their data is lost for good: floodmark elect {topic_partition} --force"
            return
        spare = [each for each in self.snapshot.brokers if each not in state.replicas]
        if down and sum(map(self._serves, spare)) >= len(down):
            yield f"If a host is gone for good: floodmark reassign drain {' '.join(map(str, down))}"
        if behind := [
            each for each in state.replicas if self._serves(each) and each not in state.isr
        ]:
            yield (
                f"Wait for {brokers_text(behind)} to catch up. If the gap does not close, check "
                "disks, network and follower.replication.throttled.rate."
            )
        if state.leader != state.replicas[0] and state.replicas[0] in state.isr:
            yield f"To hand it back to its preferred leader now: floodmark elect {topic_partition}"

    def _full(self) -> list[int]:
        brokers = self.snapshot.brokers
        return [
            each for each in self.state.replicas if each in brokers and brokers[each].disk_is_full
        ]

    def _whereabouts(self, broker_id: int) -> str:
        if not self._answers(broker_id):
            return "It does not answer."
        if not self._serves(broker_id):
            return "It runs, but the controller does not hear from it."
        own, leader = self.views.get(broker_id), self.views.get(self.state.leader)
        if own is None:
            return "It is running."
        if leader is None:
            return f"Its log ends at offset {own.end_offset:,}."
        return f"It is {counted(max(leader.end_offset - own.end_offset, 0), 'record')} behind."

    def _latest(self, kind: str, broker_id: int) -> str | None:
        for event in reversed(self.events):
            if event.kind == kind and event.broker_id == broker_id:
                return f"At {self.time_text(event.at_ms)}, {event.text[0].lower()}{event.text[1:]}"
        return None

    def _answers(self, broker_id: int) -> bool:
        return broker_id in self.snapshot.brokers and self.snapshot.brokers[broker_id].answers

    def _serves(self, broker_id: int) -> bool:
        return self._answers(broker_id) and not self.snapshot.brokers[broker_id].fenced


def _follower_text(follower: FollowerView) -> str:
    name = f"broker {follower.broker_id}"
    if follower.silent_ms < 0:
        return f"{name}, which has not yet fetched from this leader"
    if follower.silent_ms >= NOTABLE_SILENCE_MS:
        return f"{name}, which has not fetched for {follower.silent_ms / 1000:.1f} s"
    return f"{name}, at offset {follower.position:,}"
