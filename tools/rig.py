"""A local cluster whose files and processes are in reach, for the tests and the soak."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from floodmark.admin.admin_client import Admin
from floodmark.admin.health import wait_until_replicated
from floodmark.admin.quorum import find_quorum
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.cluster.cluster import Cluster
from floodmark.cluster.local import LocalNodes
from floodmark.config.endpoints import parse_addresses
from floodmark.runtime.world import Address

Result = TypeVar("Result")


def wait_for(probe: Callable[[], Result | None], what: str, timeout: float = 90.0) -> Result:
    """Return the first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.02)
    return found


def active_controller(admin: Admin) -> int:
    return wait_for(
        lambda: admin.run(find_quorum(admin.connections, REQUEST_TIMEOUT)), "an active controller"
    ).leader


def wait_until_in_sync(admin: Admin, addresses: list[Address]) -> None:
    admin.run(wait_until_replicated(admin.connections, addresses, 90.0))


class Rig(Cluster):
    @property
    def nodes(self) -> LocalNodes:
        return self._nodes

    @property
    def admin(self) -> Admin:
        return self._admin

    @property
    def addresses(self) -> dict[int, Address]:
        return dict(enumerate(parse_addresses(self.bootstrap_servers), 1))

    def process_id(self, node_id: int) -> int:
        return self.nodes.processes[node_id].process.pid

    def directory(self, node_id: int) -> Path:
        return self.nodes.data_directory(node_id)

    def segments(self, node_id: int, topic: str, partition: int = 0) -> list[Path]:
        return sorted(self.directory(node_id).glob(f"{topic}-{partition}/*.log"))

    def stored(self, node_id: int, topic: str, partition: int = 0) -> bytes:
        return b"".join(each.read_bytes() for each in self.segments(node_id, topic, partition))

    def wait_until_in_sync(self) -> None:
        wait_until_in_sync(self.admin, list(self.addresses.values()))

    def unequal_partitions(self, topic: str) -> list[int]:
        """Compare the replicas' bytes. They must be in sync, with no write in flight."""
        return [
            each.index
            for each in self.admin.describe_topic(topic) or ()
            if len({self.stored(replica, topic, each.index) for replica in each.replicas}) != 1
        ]
