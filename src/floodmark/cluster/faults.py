"""What can be done to the nodes of a local cluster, from any thread."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from floodmark.cluster import control
from floodmark.cluster.injection.power import lose_unsynced
from floodmark.cluster.local import LocalNodes
from floodmark.errors import UsageError


class Faults:
    def __init__(self, nodes: LocalNodes) -> None:
        self.nodes = nodes
        self.lock = threading.RLock()
        self.journal: list[tuple[int, str]] = []
        """What was done, with the time in milliseconds."""

    def stop(self, node_id: int) -> None:
        with self._doing("stop", node_id):
            self.nodes.stop(node_id)

    def kill(self, node_id: int) -> None:
        with self._doing("kill", node_id):
            self.nodes.kill(node_id)

    def start(self, node_id: int) -> None:
        with self._doing("start", node_id):
            self.nodes.start(node_id)

    def set_paused(self, node_id: int, paused: bool) -> None:
        with self._doing("pause" if paused else "resume", node_id):
            process = self.nodes.running_node(node_id)
            if process.paused == paused:
                raise UsageError(f"node {node_id} is {'already' if paused else 'not'} paused")
            process.set_paused(paused)

    def isolate(self, node_id: int) -> None:
        with self._doing("isolate", node_id):
            self.nodes.links.isolated.add(node_id)
            self._apply_links()

    def delay(self, node_id: int, seconds: float, peer: int | None) -> None:
        if not isinstance(seconds, int | float) or not 0 <= seconds < inf:
            raise UsageError(f"a delay must be a number of seconds, not {seconds!r}")
        with self._doing("delay", node_id, f", {seconds:g}" + (f", peer={peer}" if peer else "")):
            if peer is not None:
                self.nodes.check_known(peer)
            if peer == node_id:
                raise UsageError(f"node {node_id} cannot be its own peer")
            for each in self.nodes.settings if peer is None else [peer]:
                self.nodes.links.delays[frozenset((node_id, each))] = seconds
            self._apply_links()

    def drop_acknowledgement(self, node_id: int) -> None:
        with self._doing("drop_acknowledgement", node_id):
            self.nodes.running_node(node_id).inject(control.DROP_ACKNOWLEDGEMENT)
            self.nodes.await_injections()

    def power_off(self, node_id: int) -> None:
        with self._doing("power_off", node_id):
            self.nodes.processes[node_id].kill()
            lose_unsynced(self.nodes.data_directory(node_id), self.nodes.ledger(node_id))

    def may_wipe(self, node_id: int) -> bool:
        """Q12: a voter that starts empty learns the metadata from a majority that is not."""
        voters = self.nodes.voters
        return 2 * len((self.nodes.wiped | {node_id}).intersection(voters)) < len(voters)

    def wipe(self, node_id: int) -> None:
        with self._doing("wipe", node_id):
            if not self.may_wipe(node_id):
                raise UsageError(
                    f"wiping node {node_id} would leave no majority of the voters with their "
                    "metadata, and the cluster could never be healed"
                )
            self.nodes.processes[node_id].kill()
            shutil.rmtree(self.nodes.data_directory(node_id), ignore_errors=True)
            self.nodes.ledger(node_id).unlink(missing_ok=True)
            self.nodes.note_wiped(node_id)

    def restore(self, node_id: int | None = None) -> None:
        """Undo what was done to one node, or to all."""
        nodes, links = self.nodes, self.nodes.links
        with self._doing("heal" if node_id is None else "restore", node_id):
            chosen = set(nodes.settings) if node_id is None else {node_id}
            links.isolated -= chosen
            links.delays = {pair: each for pair, each in links.delays.items() if not pair & chosen}
            for process in nodes.running():
                if process.node_id in chosen:
                    process.set_paused(False)
                    process.inject(control.KEEP_ACKNOWLEDGEMENTS)
            self._apply_links()
            nodes.start(*(each for each in sorted(chosen) if not nodes.processes[each].running))

    def _apply_links(self) -> None:
        self.nodes.apply_links()
        self.nodes.await_injections()

    @contextmanager
    def _doing(self, action: str, node_id: int | None, details: str = "") -> Iterator[None]:
        with self.lock:
            if node_id is not None or action != "heal":
                self.nodes.check_known(node_id)
            began = time.time_ns() // 1_000_000
            yield
            self.journal.append((began, f"{action}({node_id or ''}{details})"))
