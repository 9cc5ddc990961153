"""A node's share of the metadata quorum: its state, its log and the image of what is committed."""

from collections.abc import Sequence

from msgspec import DecodeError, json

from floodmark.config.node import NodeConfig
from floodmark.config.topic import TopicConfig
from floodmark.errors import FloodmarkError
from floodmark.metadata.records import MetadataRecord, encode_record
from floodmark.metadata.view import MetadataView
from floodmark.network.client import Client
from floodmark.network.peer_client import PeerClient
from floodmark.network.sasl.dialling import secure_dialler
from floodmark.protocol import batch as batches
from floodmark.raft.snapshots import SnapshotId, Snapshots
from floodmark.raft.state import Durable, LogPosition, QuorumState, Term
from floodmark.runtime.tasks import Signal, Tasks, yield_to_loop
from floodmark.runtime.world import World
from floodmark.storage.directory import METADATA_DIRECTORY, DataDirectory
from floodmark.storage.files import read_file, replace_file
from floodmark.storage.log import Log
from floodmark.storage.recovery import open_log
from floodmark.storage.verification import read_verified

METADATA_TOPIC_ID = (1).to_bytes(16)
STATE_FILE = "quorum-state.json"
APPLY_SLICE_BYTES = 128 * 1024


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
        self.world = world
        self.tasks = tasks
        self.config = config
        self.directory = directory
        self.log = log
        self.view = view
        self.snapshots = snapshots
        self.to_voters = secure_dialler(world.network, config.to_voters, world.random)
        self.to_brokers = secure_dialler(world.network, config.to_brokers, world.random)
        self.changed = Signal()
        """Notified after any change to the state, the log or the image."""
        self.request_timeout = config.controller_quorum_request_timeout_ms / 1000

        self._state_path = f"{log.directory}/{STATE_FILE}"
        self._stored = self._read_state()
        # Q12: without its state a voter cannot know what it once promised.
        empty = Durable(max(log.epochs.last_epoch, 0), joining=config.is_controller)
        self.state = QuorumState(config, self._stored or empty, world.random, world.clock.now())
        self.state.commit_offset = view.image.end_offset
        self._writes_begun = self._writes_done = 0
        tasks.start(self._store_state())
        tasks.start(self._apply_committed())
        tasks.start(snapshots.keep_taking())

    @classmethod
    async def open(
        cls, world: World, tasks: Tasks, config: NodeConfig, directory: DataDirectory
    ) -> "Quorum":
        path = f"{directory.path}/{METADATA_DIRECTORY}"
        log_config = TopicConfig(segment_bytes=config.metadata_log_segment_bytes)
        log = await open_log(world, tasks, path, log_config, urgent=True)
        view = MetadataView(config)
        snapshots = Snapshots(world, config, log, view)
        await snapshots.load()
        await log.flush()
        return cls(world, tasks, config, directory, log, view, snapshots)

    @property
    def cluster_id(self) -> str | None:
        return self.directory.cluster_id or self.view.image.cluster_id

    @property
    def position(self) -> LogPosition:
        return self.log.epochs.last_epoch, self.log.end_offset

    def is_foreign(self, cluster_id: str | None) -> bool:
        return None not in (cluster_id, self.cluster_id) and cluster_id != self.cluster_id

    def client_for(self, voter_id: int) -> Client:
        return PeerClient(self.to_voters, dict(self.config.controller_quorum_voters)[voter_id])

    def observe(self, epoch: int, leader: int) -> None:
        before = self.state.durable
        self.state.observe(epoch, leader, self.world.clock.now())
        if self.state.durable is not before:
            self.changed.notify()

    def lose_leader(self) -> None:
        if not self.state.leader_gone:
            self.state.lose_leader(self.world.clock.now())
            self.changed.notify()

    async def stored(self) -> None:
        """Q2: wait until the state as it is now, or a later one, is on disk."""
        if self._stored is not self.state.durable:
            next_write = self._writes_begun + 1
            self.changed.notify()
            await self.changed.until(
                lambda: self._stored is self.state.durable or self._writes_done >= next_write
            )

    def append(self, records: Sequence[MetadataRecord]) -> None:
        """As the leader, add records that commit together or not at all."""
        assert self.state.term is not None
        values = [encode_record(record) for record in records]
        batch = batches.build_batch(values, self.world.clock.wall_milliseconds())
        header = batches.read_header(batch)
        batches.stamp(header, batch, self.log.end_offset, self.state.epoch)
        self.log.append([header], batch)
        self.tasks.start(self._flush_as_leader())
        self.changed.notify()

    async def committed(self, term: Term, end_offset: int) -> bool:
        """Wait until the image holds a leader's records. False if its term ends first."""
        image = self.view.image
        await self.changed.until(
            lambda: self.state.term is not term or image.end_offset >= end_offset
        )
        return self.state.term is term

    async def install_snapshot(self, snapshot: SnapshotId, content: bytes) -> None:
        await self.snapshots.install(snapshot, content)
        self.state.commit_offset = max(self.state.commit_offset, self.view.image.end_offset)
        self.changed.notify()

    def advance_commit(self) -> None:
        before = self.state.commit_offset
        self.state.advance_commit(self.log.flushed_offset)
        if self.state.commit_offset != before:
            self.changed.notify()

    async def _flush_as_leader(self) -> None:
        await self.log.flush()
        self.advance_commit()

    def _read_state(self) -> Durable | None:
        content = read_file(self.world.disk, self._state_path)
        try:
            return None if content is None else json.decode(content, type=Durable)
        except DecodeError as error:
            raise FloodmarkError(f"{self._state_path} is damaged: {error}") from None

    async def _store_state(self) -> None:
        while True:
            await self.changed.until(lambda: self._stored is not self.state.durable)
            durable = self.state.durable
            self._writes_begun += 1
            content = json.encode(durable) + b"\n"
            await replace_file(self.world.disk, self._state_path, content, urgent=True)
            self._stored, self._writes_done = durable, self._writes_begun
            self.changed.notify()

    async def _apply_committed(self) -> None:
        view = self.view
        while True:
            await self.changed.until(lambda: self.state.commit_offset > view.image.end_offset)
            found = self.log.read(
                view.image.end_offset, self.state.commit_offset, APPLY_SLICE_BYTES, overshoot=True
            )
            assert found is not None
            content = read_verified(self.log, view.image.end_offset, found)
            view.apply(content)
            self.snapshots.note_applied(len(content))
            self.changed.notify()
            await yield_to_loop()
