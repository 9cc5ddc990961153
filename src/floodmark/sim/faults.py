"""The faults of a random run. Each is aimed at a node, and undoes itself after a while."""

from collections.abc import Callable
from typing import NamedTuple

from floodmark.protocol import messages, private
from floodmark.sim.budget import Budget
from floodmark.sim.clients import BROKER_PORT, CONTROLLER_PORT
from floodmark.sim.history import Violation
from floodmark.sim.machine import Machine, host_of
from floodmark.sim.network import Hold, Kind, Packet
from floodmark.sim.plan import LAG_LIMIT, SESSION_TIMEOUT
from floodmark.sim.simulation import CLIENT_HOST, Simulation
from floodmark.storage.reserve import RESERVE_FILE


class Traffic(NamedTuple):
    """One kind of a node's requests, or the replies to them."""

    name: str
    api_key: int
    port: int
    requests: bool

    def of(self, node_id: int) -> Hold:
        host = host_of(node_id)
        return lambda packet: (
            packet.api_key == self.api_key
            and packet.port == self.port
            and packet.is_request == self.requests
            and (packet.source if self.requests else packet.destination) == host
        )


FETCHES = Traffic("fetches", messages.FETCH.key, BROKER_PORT, True)
FETCHED = Traffic("fetch replies", messages.FETCH.key, BROKER_PORT, False)
METADATA = Traffic("metadata", messages.FETCH.key, CONTROLLER_PORT, False)
HEARTBEATS = Traffic("heartbeats", messages.BROKER_HEARTBEAT.key, CONTROLLER_PORT, True)
PROPOSALS = Traffic("ISR proposals", messages.ALTER_PARTITION.key, CONTROLLER_PORT, True)
VERDICTS = Traffic("ISR replies", messages.ALTER_PARTITION.key, CONTROLLER_PORT, False)
REPORTS = Traffic("log reports", private.REPORT_LOGS.key, CONTROLLER_PORT, True)
VOTES = Traffic("votes", messages.VOTE.key, CONTROLLER_PORT, False)
USUAL_TRAFFIC = (
    FETCHES,
    FETCHES,
    FETCHED,
    FETCHED,
    METADATA,
    METADATA,
    HEARTBEATS,
    PROPOSALS,
    REPORTS,
)


class Faults:
    def __init__(self, sim: Simulation, budget: Budget) -> None:
        self.count = 0
        self._sim = sim
        self._budget = budget
        self._random = sim.random
        self._undo: dict[Callable[[], None], None] = {}

    def actions(self) -> dict[Callable[[int], None], float]:
        """Return each fault with its weight."""
        return {
            self.delay: 8,
            self.isolate: 3,
            self.cut_one_way: 2,
            self.reset: 1,
            self.slow_down: 0.7,
            self.pause: 2,
            self.stop: 2,
            self.kill: 3,
            self.power_off: 2,
            self.wipe: 2,
            self.blackout: 0.8,
            self.cut_rack: 2,
            self.fill_disk: 1,
            self.flip_bit: 2,
        }

    def heal(self) -> None:
        for undo in list(self._undo):
            self._run_once(undo)

    def check_exits(self) -> None:
        for node_id, machine in self._sim.machines.items():
            if machine.failure is not None:
                raise Violation("L1", f"node {node_id} gave up: {machine.failure}")

    def delay(
        self, node_id: int, traffic: Traffic | None = None, length: float | None = None
    ) -> None:
        traffic = traffic or self._random.choice(USUAL_TRAFFIC)
        self._hold(f"hold the {traffic.name} of node {node_id}", traffic.of(node_id), length)

    def strand(self, packet: Packet) -> None:
        """Let one request arrive long after its sender has given up on it."""
        what = f"strand a request from {packet.source} to {packet.destination}"
        self._hold(what, lambda other: other is packet, self._random.uniform(1, 5), may_lose=False)

    def lose_reply(self, packet: Packet) -> None:
        """Reset a request's connection once it has been answered."""
        connection = packet.sender.peer
        what = f"lose a reply from {packet.destination} to {packet.source}"
        rule = self._sim.fabric.hold(
            lambda other: other.sender is connection and other.kind is Kind.DATA
        )

        def undo() -> None:
            self._sim.reset_connections(lambda end: end is connection)
            self._sim.fabric.release(rule)

        self._begin(what, undo, 0.05)

    def isolate(self, node_id: int) -> None:
        host = host_of(node_id)
        spared = self._random.choice((CLIENT_HOST, CLIENT_HOST, ""))

        def crosses(packet: Packet) -> bool:
            ends = (packet.source, packet.destination)
            return ends.count(host) == 1 and spared not in ends

        self._hold(f"cut node {node_id} off from {'its peers' if spared else 'everyone'}", crosses)

    def cut_one_way(self, node_id: int) -> None:
        other = self._random.choice([each for each in self._sim.machines if each != node_id])
        route = tuple(map(host_of, self._random.sample((node_id, other), 2)))
        what = f"hold all from {route[0]} to {route[1]}"
        self._hold(what, lambda packet: (packet.source, packet.destination) == route)

    def reset(self, node_id: int) -> None:
        self._note(f"reset connections of node {node_id}")
        host = host_of(node_id)
        self._sim.reset_connections(lambda end: end.host == host and self._random.random() < 0.7)

    def slow_down(self, node_id: int) -> None:
        drive, fabric = self._sim.machines[node_id].drive, self._sim.fabric
        if drive.longest_sync > 0.01 or fabric.longest_delay > 0.01:
            return
        usual = drive.longest_sync, fabric.longest_delay
        drive.longest_sync, fabric.longest_delay = 0.2, self._random.choice((usual[1], 0.1))

        def undo() -> None:
            drive.longest_sync, fabric.longest_delay = usual[0], min(usual[1], fabric.longest_delay)

        self._begin(f"slow the disk of node {node_id}, and perhaps the network", undo)

    def pause(self, node_id: int) -> None:
        machine = self._sim.machines[node_id]
        if machine.node is not None:
            loop = machine.loop
            loop.set_paused(True)
            self._begin(f"pause node {node_id}", lambda: loop.set_paused(False))

    def stop(self, node_id: int) -> None:
        machine = self._sim.machines[node_id]
        if machine.node is not None:
            machine.stop()
            self._begin(f"stop node {node_id}", lambda: self._revive(machine, machine.node))

    def kill(self, node_id: int, length: float | None = None) -> None:
        self._sim.machines[node_id].kill()
        self._keep_down(f"kill node {node_id}", node_id, length)

    def power_off(self, node_id: int, length: float | None = None) -> None:
        if self._budget.spend(node_id, wipe=False):
            self._sim.machines[node_id].power_off(torn=self._random.random() < 0.7)
            self._keep_down(f"cut the power of node {node_id}", node_id, length)
        else:
            self.kill(node_id, length)

    def wipe(self, node_id: int, length: float | None = None) -> None:
        if self._budget.spend(node_id, wipe=True):
            if self._random.random() < 0.3:
                self._sim.machines[node_id].power_off()
            self._sim.machines[node_id].wipe()
            self._keep_down(f"wipe node {node_id}", node_id, length)
        else:
            self.power_off(node_id, length)

    def blackout(self, node_id: int) -> None:
        """Every broker, or every voter, goes down. As many lose data as the budget allows."""
        group = self._sim.brokers if node_id in self._sim.brokers else self._sim.controllers
        for each in self._random.sample(group, len(group)):
            self._random.choice((self.power_off, self.power_off, self.wipe))(each)

    def cut_rack(self, node_id: int) -> None:
        if not (brokers := self._budget.spend_on_rack(node_id)):
            self.power_off(node_id)
        self._sim.invariants.cut_together.update(brokers)
        for each in brokers:
            self._sim.machines[each].power_off(torn=self._random.random() < 0.7)
            self._keep_down(f"cut the power of node {each} with its rack", each, None)

    def fill_disk(self, node_id: int) -> None:
        """One disk fills, or all do, as when the nodes share a machine."""
        machines = self._sim.machines
        drives = [machines[each].drive for each in self._random.choice(([node_id], machines))]
        for drive in drives:
            # No node can make its first start on a full disk.
            if drive.find(f"/data/{RESERVE_FILE}"):
                drive.bytes_left = self._random.randrange(500)

        def undo() -> None:
            for drive in drives:
                drive.bytes_left = None

        self._begin(f"fill {'every disk' if drives[1:] else f'the disk of node {node_id}'}", undo)

    def flip_bit(self, node_id: int) -> None:
        """In a committed batch, so that a good copy exists, or in an index."""
        machine, random = self._sim.machines[node_id], self._random
        replicas = [
            each
            for each in machine.replicas.values()
            if each.high_watermark > each.log.start_offset
        ]
        if not replicas or machine.flips_in_use() or not self._budget.spend_on_flip(node_id):
            return
        replica = random.choice(replicas)
        log = replica.log
        offset = random.randrange(log.start_offset, replica.high_watermark)
        segment = log.segments[log.segment_number(offset)]
        with machine.drive.as_written():
            found = log.read(offset, log.end_offset, 0, overshoot=True)
        assert found is not None
        path, position = segment.path, found.position + random.randrange(found.length)
        if (
            indexes := [each for each in segment.indexes if each.checksums]
        ) and random.random() < 0.6:
            path, position = random.choice(indexes).path, random.randrange(8)
        machine.drive.flip(path, position, random.randrange(8))
        self._note(f"flip a bit of byte {position} in {path} on node {node_id}")

    def _keep_down(self, what: str, node_id: int, length: float | None) -> None:
        self._begin(what, lambda: self._revive(self._sim.machines[node_id]), length)

    def _revive(self, machine: Machine, stopping: object = None) -> None:
        if machine.node is None:
            self.check_exits()
            self._sim.note(f"start node {machine.node_id}")
            machine.start()
        elif machine.node is stopping:
            self._sim.scheduler.after(0.05, lambda: self._revive(machine, stopping))

    def _hold(
        self, what: str, rule: Hold, length: float | None = None, *, may_lose: bool = True
    ) -> None:
        fabric = self._sim.fabric
        fabric.hold(rule)

        def undo() -> None:
            if may_lose and self._random.random() < 0.3:
                senders = [packet.sender for packet in fabric.held(rule)]
                self._sim.reset_connections(lambda end: end in senders)
            fabric.release(rule)

        self._begin(what, undo, length)

    def _begin(self, what: str, undo: Callable[[], None], length: float | None = None) -> None:
        # Over at once; about as long as a timeout; or long enough for others to move on.
        shortest, longest = self._random.choice(
            ((0, 0.1), (0.1, LAG_LIMIT), (SESSION_TIMEOUT, 3.0), (SESSION_TIMEOUT, 3.0))
        )
        length = self._random.uniform(shortest, longest) if length is None else length
        self._note(f"{what} for {length:.2f} s")
        self._undo[undo] = None
        self._sim.scheduler.after(length, lambda: self._run_once(undo))

    def _run_once(self, undo: Callable[[], None]) -> None:
        if undo in self._undo:
            del self._undo[undo]
            undo()

    def _note(self, what: str) -> None:
        self.count += 1
        self._sim.note(f"FAULT: {what}")
