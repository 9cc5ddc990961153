"""Notices a dead broker by its closed port, without waiting for its session to run out.

Only evidence counts: a refusal at an address where this run of the broker has answered, or another
run answering there. Silence proves nothing, and is left to the session timeout (B9).
"""

import asyncio
from collections.abc import Callable

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Changes
from floodmark.metadata.records import Broker
from floodmark.metadata.view import MetadataView
from floodmark.network.client import Client, Unreachable
from floodmark.protocol import private
from floodmark.raft.identity import ClusterIdentity
from floodmark.runtime.tasks import Backoff, Tasks
from floodmark.runtime.world import Connector


class Probes:
    """Every voter probes, so that a new controller knows at once who died with the old one."""

    def __init__(
        self,
        config: NodeConfig,
        view: MetadataView,
        identity: ClusterIdentity,
        network: Connector,
        tasks: Tasks,
        on_death: Callable[[], None],
    ) -> None:
        self.dead: dict[int, int] = {}
        """The broker epochs that are known to be over, by broker."""
        self._image = view.image
        self._identity = identity
        self._network = network
        self._tasks = tasks
        self._on_death = on_death
        self._interval = config.broker_heartbeat_interval_ms / 1000
        self._reached: dict[int, int] = {}
        self._watches: dict[int, asyncio.Task[None]] = {}
        self._can_log_in = config.reaches_brokers
        view.listeners.append(self._follow_image)

    def probe_again(self, broker_id: int) -> None:
        if watch := self._watches.pop(broker_id, None):
            watch.cancel()
        broker = self._image.brokers.get(broker_id)
        if self._can_log_in and broker is not None and not (broker.fenced and broker.shutting_down):
            self._watches[broker_id] = self._tasks.start(self._watch(broker))

    def _follow_image(self, changes: Changes) -> None:
        for broker_id in changes.brokers:
            broker = self._image.brokers.get(broker_id)
            if broker is None or broker.fenced:
                # A firewall that starts to refuse us can then fence a live broker only once.
                self._reached.pop(broker_id, None)
                self.dead.pop(broker_id, None)
            self.probe_again(broker_id)

    async def _watch(self, broker: Broker) -> None:
        client = Client(self._network, broker.peer_address)
        backoff = Backoff(0.005, self._interval)
        try:
            while True:
                if await self._probe(client, broker):
                    backoff.reset()
                    await client.wait_for_disconnection(self._interval)
                else:
                    await asyncio.sleep(backoff.next())
        finally:
            client.close()

    async def _probe(self, client: Client, broker: Broker) -> bool:
        """Return True if this very incarnation answered."""
        try:
            answer = await client.request(private.PROBE, private.ProbeRequest(), self._interval)
        except Unreachable as error:
            # A refusal proves nothing about an address that never led to the broker.
            if error.refused and self._reached.get(broker.broker_id) == broker.epoch:
                self._declare_dead(broker)
            return False
        if (answer.cluster_id, answer.broker_id) != (self._identity.cluster_id, broker.broker_id):
            return False
        if answer.incarnation_id != broker.incarnation:
            self._declare_dead(broker)
            return False
        self._reached[broker.broker_id] = broker.epoch
        self.dead.pop(broker.broker_id, None)
        return True

    def _declare_dead(self, broker: Broker) -> None:
        if not broker.fenced:
            self.dead[broker.broker_id] = broker.epoch
            self._on_death()
