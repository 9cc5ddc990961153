"""One node: a share of the quorum, and the broker role, the controller role or both."""

import logging

from floodmark.config.client import ClientSecurity
from floodmark.config.node import NodeConfig
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.controller.controller import Controller
from floodmark.controller.service import controller_routes
from floodmark.controller.voters import keep_recording_new_disks
from floodmark.network.sasl.client import secure_connector
from floodmark.node.apis.chain import Chain, Middleware
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker import BrokerRole
from floodmark.node.controller_apis import describing_routes
from floodmark.node.listeners import Listeners
from floodmark.node.node_context import NodeContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.ids import id_text
from floodmark.raft.elections import Elections
from floodmark.raft.fetcher import QuorumFetcher
from floodmark.raft.quorum import Quorum
from floodmark.runtime.tasks import Signal, Tasks
from floodmark.runtime.world import World
from floodmark.storage.directory import DataDirectory
from floodmark.storage.reserve import Reserve, draw_on

logger = logging.getLogger(__name__)

NOTICE_INTERVAL = 5.0


class Node:
    def __init__(self, world: World, config: NodeConfig) -> None:
        self.world = world
        self.config = config
        self.quorum: Quorum | None = None
        self.controller: Controller | None = None
        self.broker: BrokerRole | None = None
        self.middleware: list[Middleware] = []
        self.ready = False
        """Every role serves, and a voter counts."""
        self.changed = Signal()
        self._failure: BaseException | None = None
        self._broker_should_stop = self._should_stop = self.broker_stopped = False
        self._hand_over = True
        self._tasks = Tasks(self._fail)
        self._following: QuorumFetcher | None = None
        self.listeners: Listeners | None = None
        self._finished = False

    def stop_broker(self) -> None:
        """Stop the broker role alone, so that the quorum can still serve other brokers' stops."""
        self._broker_should_stop = True
        self.changed.notify()

    def stop(self, *, hand_over: bool = True) -> None:
        self._should_stop, self._hand_over = True, hand_over
        self.stop_broker()

    async def run(self) -> None:
        """Return after a clean stop. Raise what went wrong otherwise."""
        self._tasks.start(self._live())
        try:
            await self.changed.until(lambda: self._finished or self._failure)
        finally:
            self._abort()
        if self._failure is not None:
            raise self._failure

    async def _live(self) -> None:
        config = self.config
        if config.ignored:
            logger.warning("ignoring settings that Floodmark lacks: %s", ", ".join(config.ignored))
        voters = [voter.node_id for voter in config.controller_quorum_voters]
        directory = DataDirectory(self.world.disk, config.log_dirs, config.node_id, voters)
        metadata_directory = directory.for_metadata(config.metadata_log_dir)
        directories = list(dict.fromkeys([directory, metadata_directory]))
        reserves = [Reserve(self.world.disk, each.path) for each in directories]
        draw_on(self.world.disk, reserves)
        for each, reserve in zip(directories, reserves, strict=True):
            await each.claim()
            self._tasks.start(reserve.keep_refilling())
        quorum = self.quorum = await Quorum.open(
            self.world, self._tasks, config, directory, metadata_directory.path
        )
        security = config.to_brokers if config.reaches_brokers else ClientSecurity()
        to_brokers = secure_connector(self.world.network, security, self.world.random)
        node = NodeContext(
            self.world, config, self._tasks, directory, reserves[0], quorum.view, quorum, to_brokers
        )
        elections = await self._start_voter(node) if config.is_controller else None
        await self._start_broker(node)
        self._following = quorum.start_fetching()
        self._tasks.start(self._become_ready(quorum, directories))

        await self.changed.until(lambda: self._broker_should_stop)
        if self.broker is not None:
            await self.broker.stop(hand_over=self._hand_over)
        self.broker_stopped = True
        self.changed.notify()
        await self.changed.until(lambda: self._should_stop)
        if elections is not None:
            await elections.stop()
        await quorum.log.flush(checkpoint_interval=1)
        self._finished = True
        self.changed.notify()

    async def _start_voter(self, node: NodeContext) -> Elections:
        self.listeners = Listeners(node, self.config.controller_listeners)
        await self.listeners.bind()
        self.controller = Controller(
            self.config, self.world, self._tasks, node.quorum, node.to_brokers
        )
        self._tasks.start(keep_recording_new_disks(self.controller))
        routes = node.quorum.service().routes() + controller_routes(self.controller)
        routes += describing_routes(node)
        # Whoever talks to a voter needs a node's rights. A broker has checked what it passes on.
        chain, authorize = Chain(node.view), authorize_cluster(Operation.CLUSTER_ACTION)
        self.listeners.open([chain.authorized(each, authorize) for each in routes])
        return node.quorum.start_elections()

    async def _start_broker(self, node: NodeContext) -> None:
        def restart() -> None:
            self._tasks.start(self._start_broker(node))

        if self.config.is_broker and not self._broker_should_stop:
            self.broker = BrokerRole(node, restart, self.middleware)
            await self.broker.start()

    async def _become_ready(self, quorum: Quorum, directories: list[DataDirectory]) -> None:
        state, image = quorum.state, quorum.view.image
        while not await quorum.state.changed.until(lambda: image.cluster_id, NOTICE_INTERVAL):
            listed = (
                self.config.controller_quorum_voters
                or self.config.controller_quorum_bootstrap_servers
            )
            logger.warning("waiting for the metadata quorum: %s", ",".join(map(str, listed)))
        assert image.cluster_id is not None
        for each in reversed(directories):
            await each.join(image.cluster_id)
        quorum.state.changed.notify()
        self._tasks.start(self._follow_the_voters(quorum, directories))
        await state.changed.until(
            lambda: (
                (state.is_active_voter or not self._is_awaited(quorum))
                and (not self.broker or self.broker.serving)
            )
        )
        await quorum.store.stored()
        self._warn_of_another_minimum(image.default_config.min_insync_replicas)
        self.ready = True
        self.changed.notify()

    def _is_awaited(self, quorum: Quorum) -> bool:
        """Return whether this node is listed as a voter, or has yet to find out."""
        state = quorum.state
        return self.config.is_controller and (
            state.node_id in state.voters or not state.heard_from_leader
        )

    async def _follow_the_voters(self, quorum: Quorum, directories: list[DataDirectory]) -> None:
        state = quorum.state
        await state.changed.until(lambda: quorum.view.image.voters)
        for each in directories:
            await each.forget_voters()
        if self.config.is_controller:
            await state.changed.until(lambda: state.node_id not in state.voters)
            await quorum.store.stored()
            await directories[-1].describe_for_kafka(id_text(state.durable.directory_id))

    def _warn_of_another_minimum(self, recorded: int) -> None:
        """min.insync.replicas belongs to the cluster, so a node's own value is unused (E11)."""
        own = self.config.topic_defaults.min_insync_replicas
        if MIN_INSYNC_REPLICAS in self.config.given and own != recorded:
            logger.warning(
                "%s=%d is ignored: the cluster recorded %d when it was first started",
                *(MIN_INSYNC_REPLICAS, own, recorded),
            )

    def _fail(self, error: BaseException) -> None:
        if self._failure is None:
            self._failure = error
            self._abort()
            self.changed.notify()

    def _abort(self) -> None:
        if self.broker is not None:
            self.broker.abort()
        if self.listeners is not None:
            self.listeners.close()
        if self._following is not None:
            self._following.close()
        self._tasks.cancel()
