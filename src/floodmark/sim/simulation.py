"""A cluster of production nodes on virtual time, under the eye of the invariants."""

import asyncio
import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from random import Random
from typing import Any, Self, TypeVar

from floodmark.config.parsing import parse_node_config
from floodmark.metadata.image import Changes
from floodmark.protocol.ids import PartitionKey
from floodmark.runtime.marks import Mark
from floodmark.sim.clients import BROKER_PORT, CONTROLLER_PORT, WireClient
from floodmark.sim.history import Violation
from floodmark.sim.invariants import Invariants
from floodmark.sim.loop import ProcessLoop, Scheduler
from floodmark.sim.machine import Machine, host_of
from floodmark.sim.network import End, Fabric, SimulatedNetwork

Result = TypeVar("Result")

CLIENT_HOST = "client"
MAX_EVENTS_PER_SECOND = 200_000


class Simulation(logging.Handler):
    """Use it in a `with` block: for that long, it takes over what nodes log."""

    def __init__(
        self,
        seed: int,
        brokers: Sequence[int],
        voters: Sequence[int],
        settings: Mapping[str, str],
        racks: Mapping[int, str] | None = None,
        *,
        spares: Sequence[int] = (),
        lists_voters: bool = True,
    ) -> None:
        super().__init__()
        self.seed = seed
        self.brokers, self.voters = list(brokers), list(voters)
        self.controllers = [*voters, *spares]
        """The founders, who are `voters`, and the nodes that may become voters later."""
        self._lists_voters = lists_voters
        self.random = Random(seed)
        self.scheduler = Scheduler(self.random)
        self.digest = hashlib.blake2b(digest_size=16)
        self.fabric = Fabric(self.scheduler, self.digest.update)
        self.timeline: list[tuple[float, str]] = []
        self.marks: Counter[Mark] = Counter()
        self.reused_names: set[str] = set()
        self.machines: dict[int, Machine] = {}
        for node_id in sorted({*brokers, *self.controllers}):
            rack = {"broker.rack": racks[node_id]} if racks and node_id in racks else {}
            config = parse_node_config({**self._place(node_id), **rack, **settings})
            self.machines[node_id] = Machine(config, self.fabric, self._fail, self._check)
        self.invariants = Invariants(self.machines, config)
        self.image = self.invariants.image
        """The committed metadata."""
        self.invariants.quorum.view.listeners.insert(0, self._note_changes)
        self._client_loop = ProcessLoop(self.scheduler, self._fail)
        self._client_network = SimulatedNetwork(self.fabric, CLIENT_HOST, self._client_loop)
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        logger = logging.getLogger("floodmark")
        self._logger_settings = (logger.level, logger.propagate)
        logger.addHandler(self)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        return self

    def __exit__(self, *_: object) -> None:
        for machine in self.machines.values():
            machine.kill()
        self._client_network.revoke(silently=True)
        self._client_loop.end()
        logger = logging.getLogger("floodmark")
        logger.removeHandler(self)
        level, logger.propagate = self._logger_settings
        logger.setLevel(level)

    @property
    def now(self) -> float:
        return self.scheduler.now

    def start(self) -> None:
        for machine in self.machines.values():
            machine.start()
        self.run_until(lambda: all(machine.ready for machine in self.machines.values()))

    def note(self, event: str) -> None:
        self.timeline.append((self.now, event))

    def emit(self, record: logging.LogRecord) -> None:
        if record.args and isinstance(record.args, tuple) and isinstance(record.args[0], Mark):
            self.marks[record.args[0]] += 1
            return
        loop = asyncio._get_running_loop()
        for machine in self.machines.values():
            if machine.node is not None and machine.loop is loop:
                self.note(f"node {machine.node_id}: {record.getMessage()}")
        if record.exc_info and record.exc_info[1]:
            self._fail(record.exc_info[1])

    def story(self, max_events: int = 200) -> str:
        return "\n".join(f"{time:10.4f}  {event}" for time, event in self.timeline[-max_events:])

    def controller(self) -> int | None:
        """Return the running node that leads the quorum in the highest epoch."""
        leading = [
            (machine.node.quorum.state.epoch, node_id)
            for node_id, machine in self.machines.items()
            if machine.node and machine.node.quorum and machine.node.quorum.state.leader_state
        ]
        return max(leading)[1] if leading else None

    def partition_keys(self, name: str | None = None) -> list[PartitionKey]:
        found = self.image.all_partitions()
        return [(topic.topic_id, index) for topic, index, _ in found if name in (None, topic.name)]

    def reset_connections(self, matches: Callable[[End], bool]) -> None:
        """Lose what is in flight on some connections, and tell both of their ends."""
        for end in [end for end in self.fabric.ends if matches(end)]:
            for side in (end, end.peer):
                side.in_flight.clear()
                side.drop()
                if side.outcome is not None and not side.outcome.done():
                    side.outcome.set_result(True)

    def new_client(self) -> WireClient:
        random = Random(self.random.getrandbits(64))
        return WireClient(self._client_network, random, self.brokers, self.invariants)

    def spawn(self, work: Coroutine[Any, Any, Result]) -> "asyncio.Task[Result]":
        """Run a coroutine on the clients' host."""

        def report(task: "asyncio.Task[Result]") -> None:
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        task = self._client_loop.create_task(work)
        task.add_done_callback(report)
        return task

    def finish(self, task: "asyncio.Task[Result]", timeout: float = 120) -> Result:
        self.run_until(task.done, timeout)
        return task.result()

    def run_for(self, seconds: float) -> None:
        self.reaches(lambda: False, seconds)

    def run_until(self, condition: Callable[[], object], timeout: float = 120) -> None:
        if not self.reaches(condition, timeout):
            raise TimeoutError(f"the condition did not come true in {timeout:g} virtual seconds")

    def reaches(self, condition: Callable[[], object], timeout: float) -> bool:
        deadline, second_ends, events = self.now + timeout, self.now + 1, 0
        while not condition():
            if not self.scheduler.step(deadline):
                return bool(condition())
            if self._error is not None:
                error, self._error = self._error, None
                raise error
            events += 1
            if self.scheduler.now > second_ends:
                second_ends, events = self.scheduler.now + 1, 0
            elif events > MAX_EVENTS_PER_SECOND:
                raise Violation("L1", "the nodes are spinning without waiting for anything")
        return True

    def _place(self, node_id: int) -> dict[str, str]:
        roles = {}
        if node_id in self.brokers:
            roles["broker"] = f"PLAINTEXT://{host_of(node_id)}:{BROKER_PORT}"
        if node_id in self.controllers:
            roles["controller"] = f"CONTROLLER://{host_of(node_id)}:{CONTROLLER_PORT}"
        addresses = {each: f"{host_of(each)}:{CONTROLLER_PORT}" for each in self.voters}
        quorum = {"controller.quorum.bootstrap.servers": ",".join(addresses.values())}
        if self._lists_voters and (node_id in self.voters or node_id not in self.controllers):
            quorum = {
                "controller.quorum.voters": ",".join(
                    f"{each}@{addresses[each]}" for each in addresses
                )
            }
        return {
            "node.id": str(node_id),
            "process.roles": ",".join(roles),
            "listeners": ",".join(roles.values()),
            "controller.listener.names": "CONTROLLER",
            **quorum,
            "log.dirs": "/data",
        }

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error

    def _check(self, machine: Machine) -> None:
        with machine.drive.as_written():
            self.invariants.check(machine)

    def _note_changes(self, changes: Changes) -> None:
        for broker_id in changes.brokers:
            if (broker := self.image.brokers.get(broker_id)) is not None:
                state = (
                    "fenced" if broker.fenced else "stopping" if broker.shutting_down else "active"
                )
                self.note(f"broker {broker_id}, epoch {broker.epoch}, is {state}")
        for key in changes.partitions:
            if (partition := self.image.partition(key)) is not None:
                sets = ("replicas", "isr", "elr", "last_known_elr", "adding", "removing")
                listed = [
                    f"{name} {list(getattr(partition, name))}"
                    for name in sets
                    if getattr(partition, name)
                ]
                self.note(
                    f"{self.image.topics[key[0]].name}-{key[1]}: leader {partition.leader}, epochs "
                    f"{partition.leader_epoch}/{partition.partition_epoch}, {', '.join(listed)}"
                )
