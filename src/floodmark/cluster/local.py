"""A set of node processes that share a directory, and that end with their owner."""

import fcntl
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from floodmark.admin.admin_client import Admin
from floodmark.cluster import control
from floodmark.cluster.layout import node_settings
from floodmark.cluster.links import Links
from floodmark.cluster.ports import LOOPBACK
from floodmark.cluster.process import NodeProcess, wait_until
from floodmark.cluster.providers import with_provided_values
from floodmark.config.node import NodeConfig
from floodmark.config.parsing import parse_node_config
from floodmark.config.properties import format_properties
from floodmark.errors import FloodmarkError, UsageError
from floodmark.storage.directory import LOCK_FILE, STAMP_FILE

START_TIMEOUT = 300.0
"""Long, since recovery after a crash may have gigabytes to read."""
STOP_TIMEOUT = 120.0


class LocalNodes:
    def __init__(
        self,
        directory: Path,
        broker_ports: Sequence[int],
        voter_ports: Sequence[int],
        overrides: Mapping[str, str],
        *,
        noting_syncs: bool = False,
    ) -> None:
        self.directory = directory.absolute()
        self.settings = node_settings(self.directory, broker_ports, voter_ports, overrides)
        self.addresses = {
            node_id: f"{LOOPBACK}:{port}" for node_id, port in enumerate(broker_ports, 1)
        }
        self.processes: dict[int, NodeProcess] = {}
        self.voters = range(1, len(voter_ports) + 1)
        self.links = Links(
            {
                each: [*broker_ports[each - 1 : each], *voter_ports[each - 1 : each]]
                for each in self.settings
            }
        )
        self._wiped: set[int] = set()
        self._noting_syncs = noting_syncs
        self._held = ExitStack()

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(self.addresses.values())

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            undo.callback(self.__exit__)
            self._claim_directory()
            if self._noting_syncs:
                # Apart from the data, whose disk a test may fill.
                self._ledgers = Path(
                    self._held.enter_context(TemporaryDirectory(prefix="floodmark-"))
                )
            self.start(*self.settings)
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """B6: every broker role stops while the quorum is still there to record it."""
        with self._held:
            self._held.callback(self.kill_all)
            running = self.running()
            for each in running:
                each.set_paused(False)
            self.links.isolated.clear()
            self.links.delays.clear()
            self.apply_links()
            if self._has_quorum() and all(control.READY in each.said for each in running):
                for each in running:
                    each.tell(control.STOP_BROKER)
                self._wait(lambda: self._all_said(running, control.BROKER_STOPPED), STOP_TIMEOUT)
            for each in running:
                each.tell(control.STOP_ALONE)
            self._wait(lambda: all(each.ended for each in running), STOP_TIMEOUT)

    @property
    def wiped(self) -> set[int]:
        """The nodes that have not served since they lost their disks."""
        self._wiped -= {
            each.node_id for each in self.processes.values() if control.READY in each.said
        }
        return self._wiped

    def note_wiped(self, node_id: int) -> None:
        self.processes[node_id].said.clear()
        self._wiped.add(node_id)

    @property
    def config(self) -> NodeConfig:
        """The first node's."""
        return parse_node_config(with_provided_values(self.settings[1]))

    def admin(self) -> Admin:
        """Return a client that asks no broker which is known to be down or cut off."""
        admin = Admin(self.bootstrap_servers, security=self.config.to_brokers)
        admin.connections.is_shunned = lambda address: all(
            self.addresses.get(each.node_id) != str(address) for each in self.connected()
        )
        return admin

    def running(self) -> list[NodeProcess]:
        return [each for each in self.processes.values() if each.running]

    def connected(self) -> list[NodeProcess]:
        """Return the nodes that can hear from each other."""
        isolated = self.links.isolated
        return [each for each in self.running() if not each.paused and each.node_id not in isolated]

    def apply_links(self) -> None:
        for each in self.running():
            each.inject(self.links.command_for(each.node_id))

    def await_injections(self) -> None:
        running = self.running()
        if not self._wait(lambda: all(each.has_obeyed for each in running), STOP_TIMEOUT):
            raise FloodmarkError(f"a node does not answer: see the logs in {self.directory}")

    def data_directory(self, node_id: int) -> Path:
        return Path(self.settings[node_id]["log.dirs"])

    def ledger(self, node_id: int) -> Path:
        return self._ledgers / f"node-{node_id}.synced"

    def start(self, *node_ids: int) -> None:
        """Wait until the nodes serve, unless too few voters are in reach for that to happen."""
        for node_id in node_ids:
            self.check_known(node_id)
            if node_id in self.processes:
                if self.processes[node_id].running:
                    raise UsageError(f"node {node_id} is already running")
                self.processes[node_id].kill()
                self._wiped = self.wiped
            ledger = self.ledger(node_id) if self._noting_syncs else None
            self.processes[node_id] = NodeProcess(node_id, self._properties(node_id), ledger)
            self.processes[node_id].inject(self.links.command_for(node_id))
        if not self._has_quorum():
            return
        starting = [
            each
            for each in self.processes.values()
            if control.READY not in each.said
            and (each in self.connected() or (each.node_id in node_ids and not each.running))
        ]
        ready = self._wait(
            lambda: any(each.ended for each in starting) or self._all_said(starting, control.READY),
            START_TIMEOUT,
        )
        for each in starting:
            if each.ended:
                raise FloodmarkError(f"node {each.node_id}: {each.cause_of_exit}")
        if not ready:
            raise FloodmarkError(f"the nodes did not start: see the logs in {self.directory}")

    def stop(self, node_id: int) -> None:
        process = self.running_node(node_id)
        process.set_paused(False)
        in_touch = self._has_quorum() and process in self.connected()
        process.tell(control.STOP if in_touch else control.STOP_ALONE)
        if not self._wait(lambda: process.ended, STOP_TIMEOUT):
            process.kill()
        if process.process.returncode:
            raise FloodmarkError(f"node {node_id} did not stop cleanly: {process.cause_of_exit}")

    def kill(self, node_id: int) -> None:
        self.running_node(node_id).kill()

    def kill_all(self) -> None:
        for each in self.processes.values():
            each.process.kill()
        for each in self.processes.values():
            each.kill()

    def _claim_directory(self) -> None:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            for name in ("meta.properties", STAMP_FILE):
                if (self.directory / name).exists():
                    raise FloodmarkError(
                        f"{self.directory} is one node's data directory (it holds {name}), "
                        "not a local cluster's"
                    )
            lock = self._held.enter_context((self.directory / LOCK_FILE).open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for node_id, settings in self.settings.items():
                text = format_properties(settings)
                # Settings may hold passwords.
                (file := self._properties(node_id)).touch(0o600)
                # On a full disk, the room that a rewrite frees for a moment may be gone.
                if file.read_bytes() != (content := text.encode(errors="surrogateescape")):
                    file.write_bytes(content)
        except BlockingIOError:
            raise FloodmarkError(
                f"{self.directory} is locked: another cluster is using it"
            ) from None
        except OSError as error:
            raise FloodmarkError(
                f"cannot use {self.directory} for data: {error.strerror}"
            ) from None

    def _properties(self, node_id: int) -> Path:
        return self.directory / f"node-{node_id}.properties"

    def check_known(self, node_id: object) -> None:
        if node_id not in self.settings:
            raise UsageError(f"there is no node {node_id!r}: the ids are 1 to {len(self.settings)}")

    def running_node(self, node_id: int) -> NodeProcess:
        self.check_known(node_id)
        if not self.processes[node_id].running:
            raise UsageError(f"node {node_id} is not running")
        return self.processes[node_id]

    def _has_quorum(self) -> bool:
        counting = {each.node_id for each in self.connected()} - self.wiped
        return 2 * len(counting.intersection(self.voters)) > len(self.voters)

    def _wait(self, condition: Callable[[], object], timeout: float) -> bool:
        return wait_until(list(self.processes.values()), condition, timeout)

    @staticmethod
    def _all_said(processes: list[NodeProcess], word: str) -> bool:
        return all(each.ended or word in each.said for each in processes)
