"""One incarnation of a node's broker role, from its start to its stop (B3, B6, B7)."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial

from floodmark.network.fairness import FairShare
from floodmark.network.request_context import RequestContext
from floodmark.node.apis import probe
from floodmark.node.apis.chain import Chain, Middleware
from floodmark.node.broker_context import BrokerContext
from floodmark.node.isolation import watch_for_isolation
from floodmark.node.lifecycle import BrokerLifecycle
from floodmark.node.listeners import Listeners
from floodmark.node.node_context import NodeContext
from floodmark.node.quotas import MeteredContext
from floodmark.node.routes import BROKER_APIS
from floodmark.protocol.ids import new_id
from floodmark.replication.alter_partition import AlterPartitionSender
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.peers import Peers
from floodmark.replication.repair import Repairs
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks
from floodmark.storage.store import LogStore

logger = logging.getLogger(__name__)

HOLDING_TIME = 2.0
"""Early clients wait this long for a starting broker. After it they are sent away to try others."""


class BrokerRole:
    def __init__(
        self,
        node: NodeContext,
        on_superseded: Callable[[], None],
        middleware: Sequence[Middleware],
    ) -> None:
        self._chain = Chain(node.view, middleware)
        self.replicas: ReplicaManager | None = None
        self.context: BrokerContext | None = None
        self.serving = False
        self._node = node
        self._on_superseded = on_superseded
        self._tasks = Tasks(node.tasks.on_failure)
        self._storage_tasks = Tasks(node.tasks.on_failure)
        self.incarnation = new_id(node.world.random)
        self.listeners = Listeners(
            node, node.config.broker_listeners, FairShare(node.world.clock.now)
        )
        self._lifecycle = BrokerLifecycle(node, self._tasks)
        self.store = LogStore(node.world, self._storage_tasks, node.directory.path)
        self._epoch: int | None = None
        """What a clean stop writes in the marker. None until the logs are recovered."""
        self.halted = False

    @property
    def recovered(self) -> bool:
        return self._epoch is not None

    async def start(self) -> None:
        route = probe.probe_route(
            self._node.quorum.identity, self._node.config.node_id, self.incarnation
        )
        self.listeners.add_routes([self._chain.authorized(route, probe.authorize)])
        await self.listeners.bind()
        asyncio.get_running_loop().call_later(HOLDING_TIME, self.listeners.stop_holding)
        self._tasks.start(self._run())

    async def stop(self, *, hand_over: bool) -> None:
        """Stop cleanly; with `hand_over`, after other brokers have taken over the leaderships."""
        membership = self._lifecycle
        if hand_over and self.replicas is not None:
            membership.begin_shutdown()
            timeout = self._node.config.broker_session_timeout_ms / 1000
            if not await membership.changed.until(lambda: membership.released, timeout):
                Mark.B6_STOPPED_UNANSWERED.reach()
                logger.warning("stopping without the controller's answer")
        if self.halted:
            return
        self._halt()
        if self._epoch is not None:
            store = self.store
            marks = self.replicas.high_watermarks() if self.replicas else store.high_watermarks
            # Checkpoints only save time, and must not use up the room that the next start needs.
            await store.stop_cleanly(
                marks, self._epoch, checkpoints=not self._node.reserve.is_half_used
            )
        self.abort()

    def abort(self) -> None:
        """Stop at once, leaving no marker."""
        self._halt()
        self._storage_tasks.cancel()
        self.store.close()

    def _halt(self) -> None:
        if not self.halted:
            self.halted, self.serving = True, False
            self.listeners.close()
            self._tasks.cancel()
            self._lifecycle.close()
            if self.replicas is not None:
                self.replicas.close()

    async def _run(self) -> None:
        node, image = self._node, self._node.view.image
        # Q14: touch no partition until the voters have shown that this is our cluster.
        await node.quorum.state.changed.until(
            lambda: image.cluster_id and node.directory.cluster_id
        )
        self._epoch = await self.store.recover(node.config.topic_defaults)
        self._epoch = epoch = await self._lifecycle.register(self.incarnation, self._epoch)
        await self._await_registration(epoch)
        replicas = self.replicas = self._make_replicas(epoch)
        self._tasks.start(self._open_when_unfenced(replicas))
        await self._lifecycle.send_heartbeats(replicas)
        Mark.B4_STALE_BROKER_EPOCH.reach()
        logger.warning("the controller no longer knows broker epoch %d: starting again", epoch)
        self.abort()
        self._on_superseded()

    def _make_replicas(self, epoch: int) -> ReplicaManager:
        node, tasks = self._node, self._tasks
        proposals = AlterPartitionSender(node.config, node.quorum.channel(tasks), tasks, epoch)
        replicas = ReplicaManager(
            node.config,
            node.world.clock,
            node.view,
            node.to_brokers,
            tasks,
            self.store,
            node.reserve,
            proposals,
        )
        Repairs(replicas, Peers(node.view, node.to_brokers, tasks), node.quorum.channel(tasks))
        return replicas

    async def _await_registration(self, epoch: int) -> None:
        """B3: older metadata could have this broker lead with a log that has lost its tail."""
        view = self._node.view
        await view.changed.until(lambda: view.image.end_offset > epoch)

    async def _open_when_unfenced(self, replicas: ReplicaManager) -> None:
        node, image = self._node, replicas.image
        epoch = replicas.host.broker_epoch
        await node.view.changed.until(lambda: image.is_active(node.config.node_id, epoch))
        await replicas.caught_up()
        self.open(replicas)

    async def _follow_quotas(self, context: BrokerContext) -> None:
        """Requests are measured only while there is a quota, so a cluster without pays nothing."""
        while True:
            metered = partial(MeteredContext, context.quotas) if context.image.quotas else None
            for server in self.listeners.servers.values():
                server.new_context = metered or RequestContext
            await self._node.view.changed.wait()

    def open(self, replicas: ReplicaManager) -> None:
        node = self._node
        self.context = BrokerContext(node, replicas)
        routes = [self._chain.route_for(self.context, each) for each in BROKER_APIS]
        self.listeners.open(routes)
        self._tasks.start(
            watch_for_isolation(self.context, self._lifecycle, self.listeners, routes)
        )
        self._tasks.start(self._follow_quotas(self.context))
        self.serving = True
        logger.info("serving on %s", ", ".join(map(str, node.config.broker_listeners)))
        node.quorum.state.changed.notify()
