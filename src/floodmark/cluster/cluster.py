"""`floodmark.Cluster`."""

import os
import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from floodmark.admin import health, inspection
from floodmark.admin.admin_client import Admin
from floodmark.admin.snapshot import describe_cluster_state
from floodmark.client import few_records
from floodmark.client.errors import RetriableError, chosen_partitions
from floodmark.client.fetching import ConsumerRecord
from floodmark.client.metadata import existing_topic
from floodmark.client.retries import with_retries
from floodmark.cluster import client_settings
from floodmark.cluster.chaos import Chaos
from floodmark.cluster.faults import Faults
from floodmark.cluster.layout import check_size
from floodmark.cluster.local import LocalNodes
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.config.endpoints import parse_address
from floodmark.config.settings import render
from floodmark.errors import UsageError
from floodmark.runtime.world import Address

ELECTION_TIMEOUT = 60.0
HEALING_TIMEOUT = 300.0

Settings: TypeAlias = Mapping[str, str | int | bool]


class _Running(NamedTuple):
    faults: Faults
    admin: Admin
    held: ExitStack


class Cluster:
    """Real nodes on free loopback ports, for the length of a `with` block.

    Nodes are numbered from 1: the first `brokers` of them are brokers, and the first
    `controllers` of them vote. Topics get three replicas and `min.insync.replicas=2`, or fewer
    where there are fewer brokers. `settings` are a broker's, under Kafka's names. The data is
    deleted at the end, unless `data_dir` names a place to keep it. Each node counts as a rack
    of its own, unless `settings` give a `broker.rack`.
    """

    def __init__(
        self,
        brokers: int = 3,
        controllers: int = 3,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
    ) -> None:
        check_size(brokers, controllers)
        self._brokers = brokers
        self._controllers = controllers
        self._data_dir = data_dir
        self._settings = _as_text(settings)
        self._entered: _Running | None = None
        self._registry_url: str | None = None
        self._starting_registry = threading.Lock()

    def __enter__(self) -> Self:
        if self._entered is not None:
            raise UsageError("this cluster is already running")
        with ExitStack() as held:
            directory = self._data_dir
            if directory is None:
                directory = held.enter_context(tempfile.TemporaryDirectory(prefix="floodmark-"))
            ports = reserve_ports(self._brokers + self._controllers, held)
            nodes = LocalNodes(
                Path(directory),
                ports[: self._brokers],
                ports[self._brokers :],
                self._settings,
                noting_syncs=True,
            )
            held.enter_context(nodes)
            if self._data_dir is None:
                # Data that is about to be deleted is not worth flushing.
                held.callback(nodes.kill_all)
            admin = held.enter_context(nodes.admin())
            self._entered = _Running(Faults(nodes), admin, held.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        if self._entered is not None:
            held, self._entered, self._registry_url = self._entered.held, None, None
            held.close()

    @property
    def bootstrap_servers(self) -> str:
        """The brokers' addresses, separated by commas. They stay the same through restarts."""
        return self._nodes.bootstrap_servers

    @property
    def schema_registry_url(self) -> str:
        """Of a Schema Registry for this cluster, which starts when this is first asked for."""
        from floodmark.registry.server import serve_registry

        held = self._running().held
        with self._starting_registry:
            if self._registry_url is None:
                admin = held.enter_context(self._nodes.admin())
                self._registry_url = held.enter_context(serve_registry(admin, Address(LOOPBACK, 0)))
        return self._registry_url

    @property
    def producer_settings(self) -> dict[str, Any]:
        """For confluent-kafka: safe writes, and timeouts that get over a fault in seconds."""
        return {"bootstrap.servers": self.bootstrap_servers, **client_settings.PRODUCER}

    @property
    def consumer_settings(self) -> dict[str, Any]:
        """The same for a consumer, which starts at the beginning. Add a `group.id`."""
        return {"bootstrap.servers": self.bootstrap_servers, **client_settings.CONSUMER}

    def create_topic(
        self, name: str, partitions: int = 1, *, settings: Settings | None = None
    ) -> None:
        """Create a topic, and wait until each partition has a leader."""
        self._admin.create_topic(name, partitions, settings=_as_text(settings))

    def produce(
        self,
        topic: str,
        values: Iterable[str | bytes],
        *,
        key: str | bytes | None = None,
        partition: int | None = None,
    ) -> None:
        """Write a few records, with `acks=all`. Text is written as UTF-8."""
        if isinstance(values, str | bytes):
            raise UsageError("values must be a list: put a single one in brackets")
        entries = [(None if key is None else _as_bytes(key), _as_bytes(each)) for each in values]
        self._admin.run(few_records.write(self._admin.connections, topic, partition, entries))

    def consume(self, topic: str) -> list[ConsumerRecord]:
        """Return a topic's committed records, partition by partition, up to its present end."""
        return self._admin.run(few_records.read_all(self._admin.connections, topic))

    def leader(self, topic: str, partition: int = 0) -> int:
        """Return a partition's leader, waiting until it is one that is not down or cut off."""
        nodes, admin = self._nodes, self._admin

        async def find() -> int:
            described = await existing_topic(admin.connections, topic)
            [index] = chosen_partitions(topic, partition, len(described))
            if described[index].leader not in [each.node_id for each in nodes.connected()]:
                raise RetriableError(f"{topic}-{partition} has no leader")
            return described[index].leader

        return admin.run(with_retries(find, ELECTION_TIMEOUT))

    def stop(self, broker_id: int) -> None:
        """Stop a node cleanly, after it has handed its partitions over."""
        self._faults.stop(broker_id)

    def kill(self, broker_id: int) -> None:
        """End a node's process with SIGKILL. What it has written stays, synced or not."""
        self._faults.kill(broker_id)

    def start(self, broker_id: int) -> None:
        """Start a node again. Waits until it serves, if most of the voters are in its reach."""
        self._faults.start(broker_id)

    def pause(self, broker_id: int) -> None:
        """Freeze a node's process with SIGSTOP."""
        self._faults.set_paused(broker_id, True)

    def resume(self, broker_id: int) -> None:
        self._faults.set_paused(broker_id, False)

    def isolate(self, broker_id: int) -> None:
        """Silently cut a node off from the others, both ways. Clients still reach it."""
        self._faults.isolate(broker_id)

    def delay(self, broker_id: int, seconds: float, *, peer: int | None = None) -> None:
        """Hold back, each way, what passes between a node and one other, or all others."""
        self._faults.delay(broker_id, seconds, peer)

    def drop_acknowledgement(self, broker_id: int) -> None:
        """Have a broker close the connection instead of acknowledging its next good write."""
        self._faults.drop_acknowledgement(broker_id)

    def power_off(self, broker_id: int) -> None:
        """Kill a node if it runs, and take from its files all that was not synced."""
        self._faults.power_off(broker_id)

    def wipe(self, broker_id: int) -> None:
        """Kill a node if it runs, and delete its data."""
        self._faults.wipe(broker_id)

    def heal(self) -> None:
        """Undo every fault, and wait until every replica is in sync."""
        self._faults.restore()
        addresses = [parse_address(each) for each in self._nodes.addresses.values()]
        admin = self._admin
        admin.run(health.wait_until_replicated(admin.connections, addresses, HEALING_TIMEOUT))

    def chaos(self, seed: int = 0) -> AbstractContextManager[None]:
        """Inject faults in the background of a `with` block, and heal when it ends.

        The seed decides which, and for how long. None may lose a write that had `acks=all`.
        """

        def survives_a_loss() -> bool:
            snapshot = self._admin.run(describe_cluster_state(self._admin.connections))
            return all(each.minimum > 1 for each in snapshot.partitions)

        timeout = self._nodes.config.broker_session_timeout_ms / 1000
        return Chaos(self._faults, self.heal, survives_a_loss, timeout).running(seed)

    def timeline(self) -> str:
        """Return the faults so far and what the cluster made of them, a line each."""
        awake = {each.node_id for each in self._nodes.running() if not each.paused}
        addresses = [
            parse_address(each)
            for node_id, each in self._nodes.addresses.items()
            if node_id in awake
        ]
        events = self._admin.run(inspection.recent_events(self._admin.connections, addresses))
        entries = [(at_ms, f">>> {action}") for at_ms, action in self._faults.journal]
        entries += [(each.at_ms, inspection.with_partition(each)) for each in events]
        entries.sort(key=lambda each: each[0])
        return "\n".join(f"{inspection.time_of_day(at_ms)}  {text}" for at_ms, text in entries)

    @property
    def _faults(self) -> Faults:
        return self._running().faults

    @property
    def _nodes(self) -> LocalNodes:
        return self._faults.nodes

    @property
    def _admin(self) -> Admin:
        return self._running().admin

    def _running(self) -> _Running:
        if self._entered is None:
            raise UsageError("the cluster is not running: use it as `with Cluster() as cluster:`")
        return self._entered


def _as_bytes(data: str | bytes) -> bytes:
    if not isinstance(data, str | bytes):
        raise UsageError(f"a key or a value is text or bytes, not {type(data).__name__}")
    return data.encode() if isinstance(data, str) else data


def _as_text(settings: Settings | None) -> dict[str, str]:
    return {name: render(value) or "" for name, value in (settings or {}).items()}
