"""A simulated host that runs one production node, and the ways in which it can fail."""

import asyncio
from collections.abc import Callable, Iterable
from random import Random

from floodmark.config.node import NodeConfig
from floodmark.errors import FloodmarkError
from floodmark.metadata.records import Voter
from floodmark.node.node import Node
from floodmark.protocol.ids import PartitionKey
from floodmark.raft.state import is_voter
from floodmark.replication.replica import Replica
from floodmark.runtime.world import World
from floodmark.sim.disk import Drive, SimulatedDisk
from floodmark.sim.loop import ProcessLoop
from floodmark.sim.network import Fabric, Hold, SimulatedNetwork


def host_of(node_id: int) -> str:
    return f"node{node_id}"


class Machine:
    def __init__(
        self,
        config: NodeConfig,
        fabric: Fabric,
        on_error: Callable[[BaseException], None],
        after_turn: Callable[["Machine"], None],
    ) -> None:
        self.config = config
        self.node_id = config.node_id
        self.host = host_of(config.node_id)
        self.drive = Drive(fabric.scheduler.random, fabric.note)
        self.clock_rate = 1.0
        self.node: Node | None = None
        self.stopping = False
        self.losses = 0
        """How often it may have lost data."""
        self.wipes = 0
        self.failure: FloodmarkError | None = None
        """Why the node last stopped of its own accord."""
        self._fabric = fabric
        self._on_error = on_error
        self._after_turn = after_turn
        self._darkness: Hold | None = None

    @property
    def ready(self) -> bool:
        return self.node is not None and self.node.ready

    @property
    def replicas(self) -> dict[PartitionKey, Replica]:
        broker = self.node and self.node.broker
        return broker.replicas.replicas if broker and broker.replicas and not broker.halted else {}

    def is_among(self, voters: Iterable[Voter]) -> bool | None:
        """Return False if its id is listed but it does not count, and None if it is not listed."""
        if (
            listed := next((each for each in voters if each.node_id == self.node_id), None)
        ) is None:
            return None
        state = self.node and self.node.quorum and self.node.quorum.state
        return bool(
            state and is_voter(listed.directory_id, state.durable.directory_id, state.standing)
        )

    def flips_in_use(self) -> list[str]:
        """Return the files with a flipped bit, but for bits among records that are deleted."""
        with self.drive.as_written():
            starts = {
                log.segments[0].path: log.segments[0].position_of(log.start_offset)
                for log in (each.log for each in self.replicas.values())
            }
        flips = self.drive.flips_under(self.config.log_dirs)
        return [path for path, at in flips if at >= starts.get(path, 0) and ".deleted" not in path]

    def start(self) -> None:
        assert self.node is None
        if self._darkness is not None:
            self._fabric.release(self._darkness)
        self.failure = self._darkness = None
        scheduler = self._fabric.scheduler
        self.loop = ProcessLoop(scheduler, self._on_error, self._turned, clock_rate=self.clock_rate)
        self._network = SimulatedNetwork(self._fabric, self.host, self.loop)
        self._disk = SimulatedDisk(self.drive)
        random = Random(scheduler.random.getrandbits(64))
        self.node = Node(
            World(self.loop, random, self._network, self._disk, self.loop), self.config
        )
        self._main: asyncio.Task[None] = self.loop.create_task(self.node.run())

    def stop(self) -> None:
        """Begin a clean stop. `node` is None once it is over."""
        assert self.node is not None
        self.stopping = True
        self.loop.call_soon(self.node.stop)

    def kill(self) -> None:
        self._end(silently=False)

    def power_off(self, *, torn: bool = True) -> None:
        self._end(silently=True)
        self.drive.lose_power(torn=torn)
        self.losses += 1
        if self._darkness is None:
            self._darkness = self._fabric.hold(lambda packet: packet.destination == self.host)

    def wipe(self) -> None:
        self.kill()
        self.drive.wipe()
        self.wipes += 1
        self.losses += 1

    def _end(self, *, silently: bool) -> None:
        if self.node is not None:
            self.node, self.stopping = None, False
            self._disk.revoke()
            self._network.revoke(silently=silently)
            self.loop.end()

    def _turned(self) -> None:
        self._after_turn(self)
        if self._main.done():
            error = self._main.exception()
            self.kill()
            if isinstance(error, FloodmarkError):
                self.failure = error
            elif error is not None:
                self._on_error(error)
