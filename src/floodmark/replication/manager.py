"""Keeps a broker's replicas in line with the metadata image.

Each replica ends up in the role that the latest image gives it, also if images in between were
skipped. A new leader epoch always starts a follower's fetching afresh, so that it reconciles its
log again. The work is done in slices, so that a large change holds up no request (Q11, T4-T6, R6).
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Changes, Topic
from floodmark.metadata.records import NO_LEADER, Partition
from floodmark.metadata.view import MetadataView
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.replication.alter_partition import AlterPartitionSender
from floodmark.replication.fetcher import Fetcher
from floodmark.replication.log_cleaner import keep_compacting
from floodmark.replication.metrics import ReplicaMetrics
from floodmark.replication.replica import Replica, ReplicaContext
from floodmark.replication.scrub import keep_scrubbing
from floodmark.replication.throttle import Throttle
from floodmark.runtime.tasks import Signal, Tasks, yield_to_loop
from floodmark.runtime.world import Clock, Connector, DiskFull
from floodmark.storage.reserve import Reserve
from floodmark.storage.store import LogStore

ROOM_CHECK_INTERVAL = 1.0
PARTITIONS_PER_SLICE = 32
DELETIONS_PER_SLICE = 64
"""Each slice ends with a sync."""


class ReplicaManager:
    """Made only once the image holds this run's own registration (B3)."""

    def __init__(
        self,
        config: NodeConfig,
        clock: Clock,
        view: MetadataView,
        network: Connector,
        tasks: Tasks,
        store: LogStore,
        reserve: Reserve,
        proposals: AlterPartitionSender,
    ) -> None:
        self.image = view.image
        self.replicas: dict[PartitionKey, Replica] = {}
        self.leaderless: dict[PartitionKey, Replica] = {}
        self.applied_offset = 0
        """The replicas reflect all metadata below this offset."""
        self.applied = Signal()
        self.on_trouble: Callable[[Replica], None] | None = None
        image = self.image
        self.host = ReplicaContext(
            config,
            proposals.broker_epoch,
            clock,
            image,
            reserve,
            proposals.submit,
            self._report_trouble,
            tasks,
            Throttle(clock, lambda: image.node.leader_replication_throttled_rate),
            Throttle(clock, lambda: image.node.follower_replication_throttled_rate),
            ReplicaMetrics(),
        )
        self._view = view
        self._network = network
        self._config = config
        self._tasks = tasks
        self._store = store
        self._fetchers: dict[tuple[int, int], Fetcher] = {}
        self._fetcher_of: dict[PartitionKey, Fetcher] = {}
        self._not_fetching: set[Replica] = set()
        self._awaiting_room: dict[PartitionKey, None] = {}
        """Replicas whose logs a full disk has no room for."""
        self._outdated = dict.fromkeys(store.logs)
        for topic, index, _ in self.image.all_partitions():
            self._outdated[topic.topic_id, index] = None
        view.listeners.append(self._note_changes)

        tasks.start(self._follow_image())
        tasks.start(self._checkpoint_high_watermarks())
        tasks.start(keep_compacting(self.host, self.replicas))
        self._every(self._config.replica_lag_time_max_ms / 2, Replica.shrink_isr)
        self._every(self._config.log_retention_check_interval_ms, Replica.apply_retention)
        tasks.start(self._expire_producers())
        tasks.start(keep_scrubbing(self.host, self.replicas))

    def close(self) -> None:
        self._view.listeners.remove(self._note_changes)

    def find(self, name: str | None, topic_id: bytes, index: int) -> Replica | ErrorCode:
        """Look a replica up by its topic's name or, without a name, by its topic's id."""
        if name is not None:
            if (topic := self.image.topics_by_name.get(name)) is None:
                return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            topic_id = topic.topic_id
        if replica := self.replicas.get((topic_id, index)):
            return replica
        if topic_id not in self.image.topics:
            return ErrorCode.UNKNOWN_TOPIC_ID
        if self.image.partition((topic_id, index)) is None:
            return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        return ErrorCode.NOT_LEADER_OR_FOLLOWER

    async def caught_up(self, timeout: float | None = None) -> None:
        """Wait until the replicas reflect the image as it is now."""
        offset = self.image.end_offset
        await self.applied.until(lambda: self.applied_offset >= offset, timeout)

    def high_watermarks(self) -> dict[PartitionKey, int]:
        saved = self._store.high_watermarks
        return {
            key: self.replicas[key].high_watermark
            if key in self.replicas
            else min(saved.get(key, 0), log.end_offset)
            for key, log in self._store.logs.items()
        }

    def log_reports(self) -> list[private.LogReport]:
        """E6. A leaderless replica fetches nothing, so its report stays true."""
        return [
            private.LogReport(
                topic_id=topic_id,
                partition_index=index,
                leader_epoch=replica.partition.leader_epoch,
                start_offset=replica.log.start_offset,
                end_offset=replica.log.end_offset,
                epochs=[
                    private.EpochStart(epoch=epoch, start_offset=offset)
                    for epoch, offset in replica.log.epochs.entries
                ],
            )
            for (topic_id, index), replica in self.leaderless.items()
        ]

    @contextmanager
    def not_fetching(self, replica: Replica) -> Iterator[None]:
        """Keep a replica from acknowledging anything, under whichever leader."""
        self._not_fetching.add(replica)
        self._leave_fetcher(replica.key)
        yield
        self._not_fetching.remove(replica)
        if not replica.log.closed and replica.key not in self.leaderless and not replica.leadership:
            self._join_fetcher(replica)

    def _report_trouble(self, replica: Replica) -> None:
        assert self.on_trouble is not None
        self.on_trouble(replica)

    def _note_changes(self, changes: Changes) -> None:
        self._outdated.update(changes.partitions)
        if changes.settings or changes.brokers:
            # A follower that is no longer active must stop holding high watermarks back.
            self._outdated.update(dict.fromkeys(self.replicas))

    async def _follow_image(self) -> None:
        while True:
            # A deleted topic's directories must go before those of a new one of its name come.
            gone = [key for key in self._outdated if self._assigned(key) is None]
            offset = self.image.end_offset
            while gone and self.image.end_offset == offset:
                self._drop(gone[:DELETIONS_PER_SLICE])
                del gone[:DELETIONS_PER_SLICE]
                if gone:
                    await yield_to_loop()
            while self._outdated and self.image.end_offset == offset:
                for key in list(islice(self._outdated, PARTITIONS_PER_SLICE)):
                    del self._outdated[key]
                    self._update(self.image.topics[key[0]], key)
                if self._outdated:
                    await yield_to_loop()
            if not self._outdated:
                self.applied_offset = self.image.end_offset
                self.applied.notify()
                await self._view.changed.wait(ROOM_CHECK_INTERVAL if self._awaiting_room else None)
                if not self.host.reserve.is_half_used:
                    self._outdated |= self._awaiting_room
                    self._awaiting_room = {}

    def _assigned(self, key: PartitionKey) -> Partition | None:
        partition = self.image.partition(key)
        return partition if partition and self._config.node_id in partition.replicas else None

    def _drop(self, keys: list[PartitionKey]) -> None:
        for key in keys:
            del self._outdated[key]
            self._leave_fetcher(key)
            self.leaderless.pop(key, None)
            if replica := self.replicas.pop(key, None):
                replica.retire()
        self._store.delete([key for key in keys if key in self._store.logs])

    def _update(self, topic: Topic, key: PartitionKey) -> None:
        config, partition = self.image.config_of(topic), topic.partitions[key[1]]
        replica = self.replicas.get(key)
        if replica is None:
            log = self._store.logs.get(key)
            if log is None and self.host.reserve.is_half_used:
                self._awaiting_room[key] = None
                return
            high_watermark = self._store.high_watermarks.get(key, 0) if log else 0
            log = log or self._store.create(topic.name, key, config)
            replica = self.replicas[key] = Replica(self.host, key, topic.name, log, high_watermark)
            if log.producers_offset < log.end_offset:
                self._tasks.start(replica.settle())
        replica.configure(config, partition)
        new_epoch = partition.leader_epoch > replica.partition.leader_epoch
        replica.apply(partition)
        replica.advance_high_watermark()
        if not new_epoch:
            return
        self._leave_fetcher(key)
        self.leaderless.pop(key, None)
        if partition.leader == NO_LEADER:
            self.leaderless[key] = replica
        elif replica.leadership is None and replica not in self._not_fetching:
            self._join_fetcher(replica)

    def _join_fetcher(self, replica: Replica) -> None:
        (topic_id, index), leader = replica.key, replica.partition.leader
        lane = (int.from_bytes(topic_id) + index) % self._config.num_replica_fetchers
        if (fetcher := self._fetchers.get((leader, lane))) is None:
            fetcher = Fetcher(self.host, self._network, self._tasks, leader)
            self._fetchers[leader, lane] = fetcher
        self._fetcher_of[replica.key] = fetcher
        fetcher.add(replica)

    def _leave_fetcher(self, key: PartitionKey) -> None:
        if fetcher := self._fetcher_of.pop(key, None):
            fetcher.remove(key)

    async def _checkpoint_high_watermarks(self) -> None:
        while True:
            await asyncio.sleep(self._config.replica_high_watermark_checkpoint_interval_ms / 1000)
            with suppress(DiskFull):
                await self._store.save_high_watermarks(self.high_watermarks())

    async def _expire_producers(self) -> None:
        while True:
            await asyncio.sleep(self._config.producer_id_expiration_check_interval_ms / 1000)
            before = self.host.clock.wall_milliseconds() - self._config.producer_id_expiration_ms
            for replica in list(self.replicas.values()):
                for producer_ids in replica.log.producers.id_slices():
                    replica.log.producers.expire(before, producer_ids)
                    await yield_to_loop()

    def _every(self, milliseconds: float, action: Callable[[Replica], None]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(milliseconds / 1000)
                for number, replica in enumerate(list(self.replicas.values()), 1):
                    if not replica.log.closed:
                        action(replica)
                    if not number % PARTITIONS_PER_SLICE:
                        await yield_to_loop()

        self._tasks.start(repeat())
