"""Decides when faults strike: at random, and above all while something important is in flight."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from floodmark.metadata.image import Changes
from floodmark.metadata.records import Partition
from floodmark.protocol import messages
from floodmark.protocol.ids import PartitionKey
from floodmark.sim import faults
from floodmark.sim.faults import Faults
from floodmark.sim.machine import host_of
from floodmark.sim.network import Packet
from floodmark.sim.operator import TOPIC, Operator
from floodmark.sim.plan import REQUEST_TIMEOUT
from floodmark.sim.simulation import Simulation
from floodmark.sim.workload import Workload

Action = TypeVar("Action")

MAX_AMBUSHES = 8
AT_ONCE = 0.001


class Nemesis:
    def __init__(
        self, sim: Simulation, faults: Faults, operator: Operator, workload: Workload
    ) -> None:
        self._sim = sim
        self._faults = faults
        self._operator = operator
        self._workload = workload
        self._random = random = sim.random
        self._nodes = {host_of(node_id): node_id for node_id in sim.machines}
        self._active = False
        self._ambushes = 0
        self._seen: dict[PartitionKey, Partition] = {}
        # Runs that leave some kinds of fault out go deeper with the others than an even mix does.
        self._fault_weights = self._favour_some(faults.actions())
        self._operator_weights = self._favour_some(operator.actions())
        self._operator_share = random.choice((0, 0.25, 0.5))
        self._mean_pause = random.choice((0.4, 0.7, 1.0))
        self._eagerness = {
            moment: random.choice((0, 0.2, 0.7))
            for moment in ("proposal", "vote", "fetch", "change")
        }
        sim.fabric.observers.append(self._watch_packet)
        sim.invariants.quorum.view.listeners.append(self._watch_metadata)

    def start(self) -> None:
        self._active = True
        self._sim.scheduler.after(0.3, self._keep_striking)

    def stop(self) -> None:
        self._active = False

    def _favour_some(self, weights: dict[Action, float]) -> dict[Action, float]:
        return {
            each: weight * self._random.choice((0.02, 1, 1, 3)) for each, weight in weights.items()
        }

    def _pick(self, weights: dict[Action, float]) -> Action:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _soon(self, action: Callable[[], None], longest: float = 0) -> None:
        """Watchers run inside a node's turn, which a fault must not cut in two."""

        def act() -> None:
            if self._active:
                action()
                self._workload.hurry()

        self._sim.scheduler.after(longest * self._random.random() ** 3, act)

    def _keep_striking(self) -> None:
        if not self._active:
            return
        self._workload.hurry()
        # The writes that this sets off take a few milliseconds.
        self._soon(self._strike, 0.02)
        self._sim.scheduler.after(
            self._random.expovariate(1 / self._mean_pause), self._keep_striking
        )

    def _strike(self, key: PartitionKey | None = None) -> None:
        sim, random = self._sim, self._random
        if not sim.partition_keys(TOPIC):
            self._operator.create_topic()
            return
        keys = sim.partition_keys()
        if key is None or key not in keys:
            key = random.choice((keys[0], random.choice(keys)))
        partition = sim.image.topics[key[0]].partitions[key[1]]
        if random.random() < self._operator_share:
            self._pick(self._operator_weights)(key)
            return
        leader = [partition.leader] if partition.isr else []
        controller = [node_id] if (node_id := sim.controller()) else []
        groups = (
            leader,
            partition.isr,
            partition.replicas,
            partition.elr,
            controller,
            list(sim.machines),
        )
        self._pick(self._fault_weights)(
            random.choice(random.choice([each for each in groups if each]))
        )

    def _ambush(self, moment: str, likelihood: float = 1) -> bool:
        eagerness = self._eagerness[moment] * likelihood
        if self._active and self._ambushes < MAX_AMBUSHES and self._random.random() < eagerness:
            self._ambushes += 1
            return True
        return False

    def _some_of(self, *actions: Callable[[], None]) -> None:
        for action in self._random.sample(actions, self._random.choice((1, 2, 2, 3))):
            self._soon(action)

    def _watch_packet(self, packet: Packet) -> None:
        if packet.api_key == messages.ALTER_PARTITION.key:
            if packet.is_request and self._ambush("proposal"):
                self._disturb_proposal(packet)
        elif packet.api_key in (messages.ADD_RAFT_VOTER.key, messages.REMOVE_RAFT_VOTER.key):
            if packet.is_request and packet.source in self._nodes and self._ambush("change"):
                self._disturb_voter_change(self._nodes[packet.destination])
        elif packet.api_key == messages.VOTE.key:
            if not packet.is_request and self._ambush("vote", 0.3):
                self._disturb_vote(self._nodes[packet.source], self._nodes[packet.destination])
        elif (
            packet.api_key == messages.FETCH.key
            and packet.is_request
            and packet.source in self._nodes
        ):
            self._disturb_replication(packet)

    def _disturb_proposal(self, packet: Packet) -> None:
        fault, leader = self._faults, self._nodes[packet.source]
        changing = [
            member
            for replica in self._sim.machines[leader].replicas.values()
            if replica.leadership and (proposal := replica.leadership.proposal)
            for member in replica.partition.replicas
            if (member in proposal.broker_epochs) != (member in replica.partition.isr)
        ]
        subject = self._random.choice(changing or [leader])
        on_the_wire = (
            partial(fault.strand, packet),
            partial(fault.lose_reply, packet),
            partial(fault.delay, leader, faults.PROPOSALS),
            partial(fault.delay, leader, faults.VERDICTS),
        )
        starve = partial(fault.delay, subject, faults.FETCHES, self._random.uniform(1, 4))
        meanwhile: tuple[list[Callable[[], None]], ...] = (
            [partial(fault.delay, leader, faults.METADATA)],
            [partial(fault.delay, leader, faults.METADATA), starve],
            [partial(fault.wipe, subject, AT_ONCE), starve],
            # Once the retry has got through, so that the first copy is the one out of date.
            [
                partial(
                    self._sim.scheduler.after, 1.2 * REQUEST_TIMEOUT, partial(self._soon, starve)
                )
            ],
            [partial(fault.kill, self._random.choice((leader, self._sim.controller() or leader)))],
            [self._strike],
        )
        self._soon(self._random.choice(on_the_wire))
        for action in self._random.choice(meanwhile):
            self._soon(action)

    def _disturb_voter_change(self, leader: int) -> None:
        """Leave the change with some voters only, and then have another leader make another."""
        fault, other = self._faults, self._random.choice(self._sim.controllers)
        self._soon(partial(fault.delay, other, faults.METADATA))
        self._soon(partial(self._random.choice((fault.isolate, fault.kill)), leader), 0.02)
        self._soon(partial(self._operator.change_voters, (b"", 0)), 3)

    def _disturb_vote(self, voter: int, candidate: int) -> None:
        fault = self._faults
        self._some_of(
            partial(fault.power_off, voter, AT_ONCE),
            partial(fault.delay, candidate, faults.VOTES),
            partial(fault.cut_one_way, candidate),
            partial(fault.pause, candidate),
        )

    def _disturb_replication(self, packet: Packet) -> None:
        """Strike when a follower reports records that its leader has not yet committed."""
        fault, follower = self._faults, self._nodes[packet.source]
        if packet.port != faults.FETCHES.port or not self._eagerness["fetch"]:
            return
        for key, replica in self._sim.machines[follower].replicas.items():
            leader = replica.partition.leader
            if (
                leader != self._nodes[packet.destination]
                or replica.high_watermark == replica.log.end_offset
            ):
                continue
            if self._ambush("fetch", 0.05 if follower in replica.partition.isr else 0.5):
                self._some_of(
                    partial(fault.strand, packet),
                    partial(fault.delay, follower, faults.FETCHED),
                    partial(fault.delay, leader, faults.METADATA),
                    partial(self._operator.change_leader, key),
                    partial(fault.kill, leader),
                    partial(fault.wipe, leader, AT_ONCE),
                )
                return

    def _watch_metadata(self, changes: Changes) -> None:
        for key in changes.partitions:
            before, after = self._seen.get(key), self._sim.image.partition(key)
            if after is None:
                continue
            self._seen[key] = after
            if not after.isr and not self._sim.invariants.within_budget:
                self._soon(partial(self._operator.force_election, key), 2)
            delicate = after.elr or after.last_known_elr or after.is_reassigning
            if (
                before
                and (delicate or before.leader != after.leader)
                and self._ambush("change", 0.6)
            ):
                follow_ups: list[Callable[[], None]] = [
                    partial(self._strike, key),
                    partial(self._operator.change_leader, key),
                ]
                if 0 < len(after.isr) < len(before.isr):
                    follow_ups.append(partial(self._faults.cut_rack, after.leader))
                if after.is_reassigning:
                    follow_ups.append(partial(self._operator.cancel, key))
                self._soon(self._random.choice(follow_ups), 0.3)
