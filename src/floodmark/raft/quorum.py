"""Puts together a node's share of the metadata quorum, and hands each part what it needs.

Every node has the state, the log and the fetcher. A controller adds elections and the service.
The quorum guarantees one leader in an epoch, and that committed metadata never changes (S1).
"""

from msgspec import structs

from floodmark.config.node import NodeConfig
from floodmark.config.topic import TopicConfig
from floodmark.metadata.view import MetadataView
from floodmark.network.sasl.client import secure_connector
from floodmark.protocol.ids import new_id
from floodmark.protocol.schema import ZERO_ID
from floodmark.raft.channel import ControllerChannel
from floodmark.raft.discovery import Discovery
from floodmark.raft.elections import Elections
from floodmark.raft.fetcher import QuorumFetcher
from floodmark.raft.identity import ClusterIdentity
from floodmark.raft.metadata_log import MetadataLog
from floodmark.raft.service import QuorumService
from floodmark.raft.snapshots import Snapshots
from floodmark.raft.state import ElectionState, QuorumState
from floodmark.raft.state_store import StateStore, read_state
from floodmark.raft.voters import Voters
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import World
from floodmark.storage.directory import METADATA_DIRECTORY, DataDirectory
from floodmark.storage.log import Log
from floodmark.storage.recovery import open_log


class Quorum:
    def __init__(
        self,
        world: World,
        tasks: Tasks,
        config: NodeConfig,
        directory: DataDirectory,
        log: Log,
        view: MetadataView,
        snapshots: Snapshots,
    ) -> None:
        self._clock, self._tasks = world.clock, tasks
        self.log, self.view, self.snapshots = log, view, snapshots
        self.identity = ClusterIdentity(directory, view.image)
        self._seeds = config.controller_quorum_bootstrap_servers
        stored = read_state(world.disk, log.directory)
        # Q12: without its state a voter cannot know what it once promised.
        durable = stored or ElectionState(
            max(log.epochs.last_epoch, 0), joining=config.is_controller
        )
        if durable.directory_id == ZERO_ID:
            durable = structs.replace(durable, directory_id=new_id(world.random))
        self.state = QuorumState(config, durable, world.random, world.clock.now())
        self.state.high_watermark = view.image.end_offset
        network = secure_connector(world.network, config.to_voters, world.random)
        self.voters = Voters(config, view.image, self.state, world.clock, network)
        self.store = StateStore(world.disk, log.directory, self.state, stored)
        self.metadata_log = MetadataLog(
            log, snapshots, view, self.state, self.voters, world.clock, tasks
        )
        tasks.start(self.store.keep_storing())
        tasks.start(self.metadata_log.keep_applying())
        tasks.start(snapshots.keep_taking())

    @classmethod
    async def open(
        cls,
        world: World,
        tasks: Tasks,
        config: NodeConfig,
        directory: DataDirectory,
        log_parent: str,
    ) -> "Quorum":
        path = f"{log_parent}/{METADATA_DIRECTORY}"
        log_config = TopicConfig(
            segment_bytes=config.metadata_log_segment_bytes, file_delete_delay_ms=0
        )
        log = await open_log(world, tasks, path, log_config, urgent=True)
        view = MetadataView(config)
        snapshots = Snapshots(world, config, log, view)
        await snapshots.load()
        await log.flush()
        quorum = cls(world, tasks, config, directory, log, view, snapshots)
        await quorum.metadata_log.find_voters()
        return quorum

    def start_elections(self) -> Elections:
        return Elections(
            self.state,
            self.store,
            self.metadata_log,
            self.voters,
            self.identity,
            self._clock,
            self._tasks,
        )

    def start_fetching(self) -> QuorumFetcher:
        discovery = Discovery(
            self._seeds, self.state, self.voters, self.identity, self._clock, self._tasks
        )
        self._tasks.start(discovery.keep_searching())
        return QuorumFetcher(
            self.state,
            self.store,
            self.metadata_log,
            self.voters,
            self.identity,
            self._clock,
            self._tasks,
        )

    def service(self) -> QuorumService:
        return QuorumService(
            self.state, self.store, self.metadata_log, self.voters, self.identity, self._clock
        )

    def channel(self, tasks: Tasks) -> ControllerChannel:
        """Return a new connection to the controller, which ends with these tasks."""
        return ControllerChannel(self.state, self.voters, tasks)
