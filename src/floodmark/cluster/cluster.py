"""`floodmark.Cluster`."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from floodmark.admin import topics
from floodmark.admin.client import Admin
from floodmark.cluster.layout import check_size
from floodmark.cluster.local import LocalNodes
from floodmark.cluster.ports import reserve_ports
from floodmark.config.settings import render
from floodmark.errors import FloodmarkError, UsageError

ELECTION_TIMEOUT = 30.0


class Cluster:
    """Real nodes on free loopback ports, for the length of a `with` block.

    Nodes are numbered from 1: the first `brokers` of them are brokers, and the first
    `controllers` of them vote. Topics get three replicas and `min.insync.replicas=2`, or fewer
    where there are fewer brokers. `settings` are a broker's, under Kafka's names. The data is
    deleted at the end, unless `data_dir` names a place to keep it.
    """

    def __init__(
        self,
        brokers: int = 3,
        controllers: int = 3,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        settings: Mapping[str, str | int | bool] | None = None,
    ) -> None:
        check_size(brokers, controllers)
        self._brokers = brokers
        self._controllers = controllers
        self._data_dir = data_dir
        self._settings = {name: render(value) or "" for name, value in (settings or {}).items()}
        self._entered: tuple[LocalNodes, Admin, ExitStack] | None = None

    def __enter__(self) -> Self:
        if self._entered is not None:
            raise UsageError("this cluster is already running")
        with ExitStack() as held:
            directory = self._data_dir
            if directory is None:
                directory = held.enter_context(tempfile.TemporaryDirectory(prefix="floodmark-"))
            ports = reserve_ports(self._brokers + self._controllers, held)
            nodes = LocalNodes(
                Path(directory), ports[: self._brokers], ports[self._brokers :], self._settings
            )
            held.enter_context(nodes)
            if self._data_dir is None:
                # Data that is about to be deleted is not worth flushing.
                held.callback(nodes.kill_all)
            admin = held.enter_context(Admin(nodes.bootstrap_servers))
            self._entered = nodes, admin, held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if self._entered is not None:
            held, self._entered = self._entered[2], None
            held.close()

    @property
    def bootstrap_servers(self) -> str:
        """The brokers' addresses, separated by commas. They stay the same through restarts."""
        return self._nodes.bootstrap_servers

    def create_topic(self, name: str, partitions: int = 1) -> None:
        """Create a topic, and wait until each partition has a leader."""
        self._admin.create_topic(name, partitions)

    def leader(self, topic: str, partition: int = 0) -> int:
        """Return the id of the running broker that leads a partition, waiting out an election."""
        nodes, admin = self._nodes, self._admin

        async def find() -> int:
            described = await topics.describe_topic(admin.connections, topic)
            if described is None:
                raise FloodmarkError(f"there is no topic {topic}")
            if partition not in range(len(described)):
                raise FloodmarkError(f"topic {topic} has no partition {partition}")
            if described[partition].leader not in [each.node_id for each in nodes.running()]:
                raise topics.NotYet(f"{topic}-{partition} has no leader")
            return described[partition].leader

        return admin.run(topics.patiently(find, ELECTION_TIMEOUT))

    def stop(self, broker_id: int) -> None:
        """Stop a node cleanly, after it has handed its partitions over."""
        self._nodes.stop(broker_id)

    def kill(self, broker_id: int) -> None:
        """End a node's process with SIGKILL."""
        self._nodes.kill(broker_id)

    def start(self, broker_id: int) -> None:
        """Start a node again. Waits until it serves, if most of the voters are then running."""
        self._nodes.start(broker_id)

    @property
    def _nodes(self) -> LocalNodes:
        return self._running()[0]

    @property
    def _admin(self) -> Admin:
        return self._running()[1]

    def _running(self) -> tuple[LocalNodes, Admin, ExitStack]:
        if self._entered is None:
            raise UsageError("the cluster is not running: use it as `with Cluster() as cluster:`")
        return self._entered
