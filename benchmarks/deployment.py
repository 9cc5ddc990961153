"""Three nodes of either system, started from the same settings."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

from benchmarks.tls import tls_settings
from floodmark.admin.admin_client import Admin
from floodmark.cluster.layout import node_settings
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.config.parsing import parse_node_config
from floodmark.config.properties import format_properties
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import delete_topics, metadata
from floodmark.runtime.world import Address
from tools.rig import active_controller, wait_for, wait_until_in_sync

NODES = (1, 2, 3)
TIMEOUT = 300.0
CPUCLOCK_SCHED = 2
# These keep Kafka's housekeeping small, and free the disk between rounds.
HOUSEKEEPING = {
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "3",
    "share.coordinator.state.topic.num.partitions": "3",
    "log.segment.delete.delay.ms": "200",
    "log.initial.task.delay.ms": "1000",
}
# What Floodmark logs of an election, a fenced broker or a shrinking ISR.
UPSET = re.compile(r"leading the metadata quorum|resigning|fencing broker|shrinking the ISR")


def processor_seconds_of(process_ids: Iterable[int]) -> float:
    # Linux's name for another process's clock. /proc counts only hundredths of a second.
    clocks = (~each << 3 | CPUCLOCK_SCHED for each in process_ids)
    return sum(map(time.clock_gettime, clocks))


def touch_memory(size: int) -> None:
    """Fill and free twice the page cache that the replicas of that many bytes will take.

    A virtual machine may hand free memory back to its host within seconds. The next to use it
    then pays several times a write's own cost, and by how much is a matter of chance.
    """
    block = bytes(1024 * 1024)
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(2 * len(NODES) * size // len(block)):
            file.write(block)


class System(Protocol):
    name: str
    syncing: Mapping[str, str]
    """The settings under which every replica syncs a write before it is acknowledged."""

    def prepare(self, files: Sequence[Path]) -> None:
        """Do what must be done once before the first start. It is not timed."""

    def command(self, file: Path) -> list[str]: ...


class Floodmark:
    name = "Floodmark"
    # Replicas that share a rack could lose power together, so they sync.
    syncing: Mapping[str, str] = {"broker.rack": "the-only-one"}

    def prepare(self, files: Sequence[Path]) -> None:
        """There is no format step."""

    def command(self, file: Path) -> list[str]:
        return [sys.executable, "-m", "floodmark", "node", str(file)]


class Deployment:
    def __init__(
        self, system: System, held: ExitStack, *, tls: bool = False, synced: bool = False
    ) -> None:
        """Write the settings, and start nothing. Closing `held` ends the nodes and their data."""
        self.system = system
        self._directory = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._topic_numbers = count()
        self._log_positions = dict.fromkeys(NODES, 0)
        self._log_lines: list[str] = []
        self._upsets: list[str] = []
        self._lines_seen = 0
        ports = reserve_ports(2 * len(NODES), held)
        brokers, voters = ports[: len(NODES)], ports[len(NODES) :]
        self.addresses = [Address(LOOPBACK, port) for port in brokers]
        self.bootstrap_servers = ",".join(map(str, self.addresses))
        secured, for_clients = tls_settings(self._directory) if tls else ({}, {})
        self.client_settings = {"bootstrap.servers": self.bootstrap_servers, **for_clients}
        nodes = node_settings(self._directory, brokers, voters, secured)
        security = parse_node_config(nodes[1]).to_brokers
        self.admin = held.enter_context(Admin(self.bootstrap_servers, TIMEOUT, security))
        held.callback(lambda: self._end(*self._processes))
        for node_id, settings in nodes.items():
            own = {"broker.rack": f"rack-{node_id}", **(system.syncing if synced else {})}
            self._file(node_id).write_text(format_properties(settings | own | HOUSEKEEPING))
        system.prepare([self._file(node_id) for node_id in NODES])

    def start(self, *node_ids: int) -> None:
        """Return once every node is a broker that the others know, with its replicas in sync."""
        for node_id in node_ids:
            file = self._file(node_id)
            with file.with_suffix(".log").open("ab") as log:
                self._processes[node_id] = subprocess.Popen(
                    self.system.command(file), stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
        for address in self.addresses:
            wait_for(partial(self._knows_all, address), f"{self.system.name} to start")
        wait_until_in_sync(self.admin, self.addresses)
        self._lines_seen = len(self.log_lines())

    def kill(self, node_id: int) -> None:
        self.upsets()
        self._end(node_id)

    def ordinary_node(self) -> int:
        """Return one that is not the active controller."""
        return min(set(NODES) - {active_controller(self.admin)})

    def upsets(self) -> list[str]:
        """Return those that came while all nodes were meant to run."""
        lines = self.log_lines()
        self._upsets += filter(UPSET.search, lines[self._lines_seen :])
        self._lines_seen = len(lines)
        return self._upsets

    def log_lines(self) -> list[str]:
        """Return what all nodes have logged. Later calls only add to the end."""
        for node_id, position in self._log_positions.items():
            with self._file(node_id).with_suffix(".log").open(errors="replace") as log:
                log.seek(position)
                self._log_lines += log.read().splitlines()
                self._log_positions[node_id] = log.tell()
        return self._log_lines

    def _end(self, *node_ids: int) -> None:
        for node_id in node_ids:
            process = self._processes.pop(node_id)
            process.kill()
            process.wait()

    def create_topic(self, partitions: int, settings: Mapping[str, str] | None = None) -> str:
        name = f"topic{next(self._topic_numbers)}"
        self.admin.create_topic(name, partitions, settings=settings)
        return name

    @contextmanager
    def topic(self, partitions: int) -> Iterator[str]:
        """Its files are gone before the block ends, so their deletion slows no later round."""
        name = self.create_topic(partitions)
        yield name
        request = delete_topics.DeleteTopicsRequest(
            topics=[delete_topics.DeleteTopicState(name=name)], timeout_ms=30_000
        )
        if code := self.admin.request(delete_topics.API, request).responses[0].error_code:
            raise FloodmarkError(f"{self.system.name} cannot delete {name}: {error_name(code)}")
        wait_for(lambda: not any(self._directory.glob(f"*/{name}-*")), f"{name} to go", TIMEOUT)

    def count_segments(self, topic: str) -> int:
        """On all nodes together."""
        return sum(1 for _ in self._directory.glob(f"*/{topic}-*/*.log"))

    def processor_seconds(self) -> float:
        """User and system time of all three nodes so far."""
        return processor_seconds_of(each.pid for each in self._processes.values())

    def largest_resident_bytes(self) -> int:
        return os.sysconf("SC_PAGE_SIZE") * max(
            int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            for process in self._processes.values()
        )

    def _file(self, node_id: int) -> Path:
        return self._directory / f"server-{node_id}.properties"

    def _knows_all(self, address: Address) -> bool:
        for node_id, process in self._processes.items():
            if process.poll() is not None:
                log = self._file(node_id).with_suffix(".log").read_text(errors="replace")
                raise FloodmarkError(f"{self.system.name} node {node_id} ended: {log[-1000:]}")
        request = metadata.MetadataRequest()
        with suppress(Unreachable):
            asking = self.admin.connections.request_at(address, metadata.API, request, 10.0)
            return len(self.admin.run(asking).brokers) == len(NODES)
        return False
