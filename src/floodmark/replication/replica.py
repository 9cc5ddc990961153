"""One broker's copy of one partition, as its leader or as a follower.

Records are appended and read here. Its high watermark stays between the start and the end
of its log, and on a leader it never falls. A replica that stops leading fails its waiting writes
first, since other records may later take their offsets (S3, P5, T1-T4).
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from floodmark.config.node import NodeConfig
from floodmark.config.topic import TopicConfig
from floodmark.controller.partitions import update_eligible
from floodmark.metadata.image import Image
from floodmark.metadata.records import NO_LEADER, Partition
from floodmark.protocol.batch import Header, stamp
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.produce import PartitionProduceResponse
from floodmark.replication.durability import must_sync
from floodmark.replication.health import Health
from floodmark.replication.leadership import Follower, Leadership
from floodmark.replication.metrics import ReplicaMetrics, Traffic
from floodmark.replication.purgatory import ParkedRequest, Purgatory
from floodmark.replication.throttle import Throttle, is_listed
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Signal, Tasks
from floodmark.runtime.world import Clock, DiskFull, FileRange
from floodmark.storage.damage import verify_indexes
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.reserve import Reserve
from floodmark.storage.retention import retained_start
from floodmark.storage.verification import Verified, verify

logger = logging.getLogger(__name__)

ANY_EPOCH = -1
SYNCED_CHECKPOINT_INTERVAL_BYTES = 32 * 1024 * 1024
"""A checkpoint syncs the indexes too, which a log that syncs all the time should seldom do."""
UNASSIGNED = Partition((), NO_LEADER, (), leader_epoch=-1, partition_epoch=-1)


@dataclass(frozen=True, slots=True)
class ReplicaContext:
    """What a replica knows of the broker that it lives on."""

    config: NodeConfig
    broker_epoch: int
    clock: Clock
    image: Image
    reserve: Reserve
    submit_proposal: Callable[["Replica"], None]
    report_trouble: Callable[["Replica"], None]
    tasks: Tasks
    leader_throttle: Throttle
    follower_throttle: Throttle
    metrics: ReplicaMetrics


class Watcher(Protocol):
    def mark_dirty(self, *, wake: bool) -> None:
        """The replica changed. With `wake`, in a way that can end a parked fetch."""


class Replica:
    def __init__(
        self,
        host: ReplicaContext,
        key: PartitionKey,
        topic_name: str,
        log: Log,
        high_watermark: int,
    ) -> None:
        self.host = host
        self.key = key
        self.topic_name = topic_name
        self.name = f"{topic_name}-{key[1]}"
        self.log = log
        self.high_watermark = max(log.start_offset, min(high_watermark, log.end_offset))
        self.partition = UNASSIGNED
        self.leadership: Leadership | None = None
        self.purgatory = Purgatory()
        self.traffic = host.metrics.topics.setdefault(topic_name, Traffic())
        self.follower_watchers: dict[Watcher, None] = {}
        self.consumer_watchers: dict[Watcher, None] = {}
        self.on_start_raised: Callable[[], None] | None = None
        self.throttled_as_leader = self.throttled_as_follower = False
        self.must_sync = False
        """Only what is on disk counts as this replica's position."""
        self._syncing = False
        self._synced = Signal()
        self.health = Health(lambda: host.report_trouble(self))
        self.is_stalled_by_a_full_disk = False
        """As a follower, it could not store what it last fetched."""
        self.only_source: int | None = None
        """The broker epoch of the leader that all its records came from, if one did (K5)."""
        self._raising_start = False
        self._wanted_start = (0, 0)
        self._eager_followers = host.config.replica_selector_class is not None
        self._lag_limit = host.config.replica_lag_time_max_ms / 1000

    def configure(self, config: TopicConfig, partition: Partition) -> None:
        self.must_sync = self.host.config.log_sync_before_commit and must_sync(
            partition,
            config.min_insync_replicas,
            self.host.image.brokers,
            apart=self.host.config.brokers_fail_apart,
        )
        self._start_syncing()
        if config is not self.log.config or self.partition is UNASSIGNED:
            self.log.config, replica = config, (self.key[1], self.host.config.node_id)
            self.throttled_as_leader = is_listed(
                config.leader_replication_throttled_replicas, *replica
            )
            self.throttled_as_follower = is_listed(
                config.follower_replication_throttled_replicas, *replica
            )

    def apply(self, partition: Partition) -> None:
        """Take the role that a newer state gives, after `configure` with its image (T1-T4, T7)."""
        if partition.partition_epoch <= self.partition.partition_epoch:
            # An equal epoch is old news too, and would erase a proposal made since.
            return
        previous, self.partition = self.partition, partition
        minimum = partition.required_in_sync(self.log.config.min_insync_replicas)
        broker_id = self.host.config.node_id
        if partition.leader != broker_id:
            self.resign()
        elif self.leadership is None or partition.leader_epoch != previous.leader_epoch:
            if self.leadership is not None:
                Mark.T3_LEADS_A_NEW_EPOCH.reach()
            now, self.only_source = self.host.clock.now(), None
            self.leadership = Leadership(broker_id, partition, minimum, self.log.end_offset, now)
        else:
            self.leadership.adopt(partition, minimum)
        self.mark_all_dirty()
        if self.leadership is not None and partition.recovering:
            self._propose(self.leadership, list(partition.isr))
        self.advance_high_watermark()

    def resign(self) -> None:
        """P5. A follower's high watermark may later pass these offsets, over other records."""
        self.leadership = None
        self.purgatory.fail()

    def retire(self) -> None:
        self.partition = UNASSIGNED
        self.resign()
        self.mark_all_dirty()

    def mark_all_dirty(self) -> None:
        for watcher in (*self.follower_watchers, *self.consumer_watchers):
            watcher.mark_dirty(wake=True)

    def check_epoch(self, leader_epoch: int) -> ErrorCode:
        current = self.partition.leader_epoch
        if leader_epoch in (current, ANY_EPOCH):
            return ErrorCode.NONE
        older = leader_epoch < current
        return ErrorCode.FENCED_LEADER_EPOCH if older else ErrorCode.UNKNOWN_LEADER_EPOCH

    def check_leader(self, leader_epoch: int) -> ErrorCode:
        error = self.check_epoch(leader_epoch)
        return ErrorCode.NOT_LEADER_OR_FOLLOWER if not error and not self.leadership else error

    @property
    def stable_offset(self) -> int:
        """Where read_committed consumers must stop."""
        log = self.log
        stable = log.producers.stable_offset(self.high_watermark)
        return max(log.start_offset, min(stable, log.producers_offset))

    @property
    def takes_writes(self) -> bool:
        # After a truncation, retries cannot be told from new batches until the table is rebuilt.
        return self.leadership is not None and self.log.producers_offset == self.log.end_offset

    async def committed(self, timeout: float) -> ErrorCode:
        """P4: wait until all that this leader has appended is committed."""
        reply, parked = PartitionProduceResponse(), ParkedRequest()
        if self.leadership is None:
            return ErrorCode.NOT_LEADER_OR_FOLLOWER
        if self.high_watermark < self.log.end_offset:
            self.purgatory.park(self.log.end_offset, parked, reply)
        if self.log.flush_is_due:
            await self.log.flush()
        await parked.finished.until(lambda: not parked.waiting, timeout)
        return ErrorCode(reply.error_code)

    def append_as_leader(self, header: Header, batch: memoryview) -> None:
        stamp(header, batch, self.log.end_offset, self.partition.leader_epoch)
        try:
            self.log.append((header,), batch)
        except DiskFull:
            raise self.refuse_for_a_full_disk() from None
        for watcher in self.follower_watchers:
            watcher.mark_dirty(wake=True)
        if self.must_sync:
            self._start_syncing()
        else:
            self.advance_high_watermark()

    def refuse_for_a_full_disk(self) -> ApiError:
        self.health.report_full_disk()
        message = f"The disk of broker {self.host.config.node_id} is full."
        return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def append_as_follower(self, headers: Sequence[Header], batches: memoryview) -> None:
        """The leader has stamped them, so they are stored as they came."""
        try:
            self.log.append(headers, batches)
        finally:
            if self.must_sync:
                self._start_syncing()

    @property
    def position(self) -> int:
        """How far this replica counts as holding the log (H6)."""
        return self.log.flushed_offset if self.must_sync else self.log.end_offset

    async def synced(self) -> None:
        """Wait until the position has reached what is now the end of the log."""
        log, end = self.log, self.log.end_offset
        await self._synced.until(lambda: log.closed or self.position >= min(end, log.end_offset))

    def read(self, offset: int, limit: int, max_bytes: int, *, overshoot: bool) -> FileRange | None:
        """Return whole batches below `limit`. With `overshoot`, the first may be too long."""
        return self.log.read(offset, limit, max_bytes, overshoot=overshoot)

    def check(self, offset: int, budget: int) -> Verified:
        """Check some batches from an offset in the log on. Damage is reported, and refused."""
        log = self.log
        try:
            verify_indexes(log, offset)
            found = log.read(offset, log.end_offset, budget, overshoot=True)
            assert found is not None
            return verify(log, offset, found, budget)
        except CorruptLog as error:
            raise ApiError(self.health.report(error)) from error

    async def settle(self) -> None:
        """After a truncation: rebuild the producers' states, and sync."""
        try:
            await self.log.settle()
        except CorruptLog as error:
            self.health.report(error)
            await self.log.flush()

    def note_fetch(self, follower: Follower, position: int, now: float) -> None:
        """Take a fetch as the follower's acknowledgement of all before `position` (F7)."""
        leadership = self.leadership
        assert leadership is not None
        follower.note_fetch(position, self.log.end_offset, now)
        if (
            follower.broker_id not in leadership.maximal_isr
            and leadership.proposal is None
            and leadership.may_join(follower, self.high_watermark)
            and self.host.image.is_active(follower.broker_id, follower.broker_epoch)
        ):
            Mark.I3_EXPANSION_PROPOSED.reach()
            self._propose(leadership, [*self.partition.isr, follower.broker_id])
        self.advance_high_watermark()

    def shrink_isr(self) -> None:
        """Propose an ISR without the followers that have not kept up (I2)."""
        leadership = self.leadership
        if leadership is not None and leadership.proposal is None:
            isr = leadership.in_sync(self.log.end_offset, self.host.clock.now() - self._lag_limit)
            if len(isr) < len(self.partition.isr):
                logger.warning("%s: shrinking the ISR %s to %s", self.name, self.partition.isr, isr)
                Mark.I2_SHRINK_PROPOSED.reach()
                self._propose(leadership, isr)
        self.advance_high_watermark()

    def install_isr(self, isr: tuple[int, ...], partition_epoch: int) -> None:
        """I8: the controller accepted the pending proposal."""
        assert self.leadership is not None
        accepted = replace(
            self.partition, isr=isr, partition_epoch=partition_epoch, recovering=False
        )
        self.partition = update_eligible(accepted, self.partition.isr, self.leadership.min_isr)
        self.leadership.adopt(self.partition, self.leadership.min_isr)
        for watcher in self.follower_watchers:
            watcher.mark_dirty(wake=False)
        self.advance_high_watermark()

    def advance_high_watermark(self) -> None:
        if self.leadership is not None:
            point = self.leadership.next_high_watermark(self.position, self._is_about_to_join)
            if point > self.high_watermark:
                self.set_high_watermark(point)

    def set_high_watermark(self, offset: int) -> None:
        self.high_watermark = offset
        self.purgatory.release(offset)
        if self.log.producers.ending:
            self.log.producers.stable_offset(offset)
        for watcher in self.consumer_watchers:
            watcher.mark_dirty(wake=True)
        for watcher in self.follower_watchers:
            # F16: where consumers read from followers, those must hear of a commit at once.
            watcher.mark_dirty(wake=self._eager_followers)

    def follow_high_watermark(self, leaders: int) -> None:
        """Take the leader's high watermark, as far as this log reaches (H4)."""
        offset = max(self.log.start_offset, min(leaders, self.log.end_offset))
        if offset != self.high_watermark:
            self.set_high_watermark(offset)

    def apply_retention(self) -> None:
        now = self.host.clock.wall_milliseconds()
        self.raise_start(retained_start(self.log, self.high_watermark, now))

    def raise_start(self, offset: int) -> None:
        """F11: begin to give up the committed records below an offset."""
        offset = min(offset, self.high_watermark)
        if offset > self.log.start_offset:
            self._wanted_start = max(self._wanted_start, (self.log.truncations, offset))
            if not self._raising_start:
                self._raising_start = True
                self.host.tasks.start(self._raise_start())

    def _start_syncing(self) -> None:
        if not self._syncing and self.position < self.log.end_offset:
            self._syncing = True
            self.host.tasks.start(self._sync())

    async def _sync(self) -> None:
        """Each sync covers all the writes that came during the one before it."""
        while self._syncing:
            await self.log.flush(checkpoint_interval=SYNCED_CHECKPOINT_INTERVAL_BYTES)
            self._syncing = not self.log.closed and self.position < self.log.end_offset
            self.advance_high_watermark()
            self._synced.notify()

    async def _raise_start(self) -> None:
        log = self.log
        while not log.closed:
            truncations, offset = self._wanted_start
            if truncations != log.truncations or offset <= log.start_offset:
                break
            try:
                await log.raise_start(offset)
            except CorruptLog as error:
                self.health.report(error)
                break
            except DiskFull:
                break
            Mark.F11_START_RAISED.reach()
            # A follower's high watermark may have fallen meanwhile.
            self.follow_high_watermark(self.high_watermark)
            self.mark_all_dirty()
            if self.on_start_raised is not None:
                self.on_start_raised()
        self._raising_start = False

    def waits_for(self, follower: Follower) -> bool:
        """Whether the high watermark cannot pass this follower (H2)."""
        assert self.leadership is not None
        return follower.broker_id in self.leadership.maximal_isr or self._is_about_to_join(follower)

    def _is_about_to_join(self, follower: Follower) -> bool:
        lagging_before = self.host.clock.now() - self._lag_limit
        caught_up = follower.is_caught_up(self.log.end_offset, lagging_before)
        return caught_up and self.host.image.is_active(follower.broker_id, follower.broker_epoch)

    def _propose(self, leadership: Leadership, isr: list[int]) -> None:
        leadership.propose(isr, self.host.broker_epoch)
        self.host.submit_proposal(self)
