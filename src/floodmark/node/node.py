"""One node: a share of the quorum, and the broker role, the controller role or both."""

import logging
from collections.abc import Callable

from floodmark.config.node import NodeConfig
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.controller.controller import Controller
from floodmark.controller.service import controller_routes
from floodmark.network.routes import Route
from floodmark.node.broker import BrokerRole
from floodmark.node.listeners import Listeners
from floodmark.raft.elections import Elections
from floodmark.raft.following import Following
from floodmark.raft.quorum import Quorum
from floodmark.raft.service import QuorumService
from floodmark.runtime.tasks import Signal, Tasks
from floodmark.runtime.world import World
from floodmark.storage.directory import DataDirectory

logger = logging.getLogger(__name__)

NOTICE_INTERVAL = 5.0


class Node:
    def __init__(self, world: World, config: NodeConfig) -> None:
        self.world = world
        self.config = config
        self.quorum: Quorum | None = None
        self.controller: Controller | None = None
        self.broker: BrokerRole | None = None
        self.wrappers: list[Callable[[Route], Route]] = []
        """Put around the broker's handlers, to time them or to inject faults."""
        self.ready = False
        """Every role serves, and a voter counts."""
        self.changed = Signal()
        self._failure: BaseException | None = None
        self._broker_should_stop = self._should_stop = self.broker_stopped = False
        self._hand_over = True
        self._tasks = Tasks(self._fail)
        self._following: Following | None = None
        self._listeners: Listeners | None = None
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
        await directory.claim()
        quorum = self.quorum = await Quorum.open(self.world, self._tasks, config, directory)
        elections = await self._start_voter(quorum) if config.is_controller else None
        await self._start_broker(quorum)
        self._following = Following(quorum)
        self._tasks.start(self._become_ready(quorum))

        await self.changed.until(lambda: self._broker_should_stop)
        if self.broker is not None:
            await self.broker.stop(hand_over=self._hand_over)
        self.broker_stopped = True
        self.changed.notify()
        await self.changed.until(lambda: self._should_stop)
        if elections is not None:
            await elections.stop()
        await quorum.log.flush(checkpoint=True)
        self._finished = True
        self.changed.notify()

    async def _start_voter(self, quorum: Quorum) -> Elections:
        self._listeners = Listeners(quorum, of_a_voter=True)
        await self._listeners.bind()
        self.controller = Controller(quorum)
        self._listeners.open(QuorumService(quorum).routes() + controller_routes(self.controller))
        return Elections(quorum)

    async def _start_broker(self, quorum: Quorum) -> None:
        def restart() -> None:
            self._tasks.start(self._start_broker(quorum))

        if self.config.is_broker and not self._broker_should_stop:
            self.broker = BrokerRole(quorum, restart, self.wrappers)
            await self.broker.start()

    async def _become_ready(self, quorum: Quorum) -> None:
        image = quorum.view.image
        while not await quorum.changed.until(lambda: image.cluster_id, NOTICE_INTERVAL):
            voters = ",".join(map(str, self.config.controller_quorum_voters))
            logger.warning("waiting for the metadata quorum: %s", voters)
        assert image.cluster_id is not None
        await quorum.directory.join(image.cluster_id)
        quorum.changed.notify()
        await quorum.changed.until(
            lambda: not quorum.state.durable.joining and (not self.broker or self.broker.serving)
        )
        await quorum.stored()
        self._warn_of_another_minimum(image.default_config.min_insync_replicas)
        self.ready = True
        self.changed.notify()

    def _warn_of_another_minimum(self, recorded: int) -> None:
        """E11."""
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
        if self._listeners is not None:
            self._listeners.close()
        if self._following is not None:
            self._following.close()
        self._tasks.cancel()
