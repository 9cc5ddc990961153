"""A local cluster whose files and processes are in reach, for the tests and the soak."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from floodmark.admin.client import Admin
from floodmark.admin.topics import REQUEST_TIMEOUT
from floodmark.cluster.cluster import Cluster
from floodmark.cluster.local import LocalNodes
from floodmark.config.endpoints import parse_addresses
from floodmark.metadata.names import METADATA_TOPIC
from floodmark.protocol.messages import describe_quorum, metadata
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
    partition = describe_quorum.RequestPartitionData()
    topic = describe_quorum.RequestTopicData(topic_name=METADATA_TOPIC, partitions=[partition])
    request = describe_quorum.DescribeQuorumRequest(topics=[topic])

    def leaders() -> list[int]:
        topics = admin.request(describe_quorum.API, request).topics
        return [each.leader_id for one in topics for each in one.partitions if not each.error_code]

    return wait_for(leaders, "an active controller")[0]


def wait_until_in_sync(admin: Admin, addresses: list[Address]) -> None:
    """Ask every broker, since one with old metadata may list a replica that has since left."""

    def in_sync_at(address: Address) -> bool:
        request = metadata.MetadataRequest(topics=None)
        asking = admin.connections.request_at(address, metadata.API, request, REQUEST_TIMEOUT)
        return all(
            not each.error_code and set(each.isr_nodes) == set(each.replica_nodes)
            for topic in admin.run(asking).topics
            for each in topic.partitions
        )

    wait_for(lambda: all(map(in_sync_at, addresses)), "every replica to be in sync")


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
        return Path(self.nodes.settings[node_id]["log.dirs"])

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
