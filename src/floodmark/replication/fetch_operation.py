"""Serves one fetch, of a follower or of a consumer.

A consumer gets only records below the high watermark, which no failover can take back. A follower's
offset counts as its acknowledgement only when the fetch arrives, and only if its epochs match,
since it may restart without its log while the fetch waits (F3, F5, F7, F8, F13, F15, F16, R7).
"""

from collections.abc import Callable

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchPartition,
    FetchRequest,
    PartitionData,
)
from floodmark.replication.fetch_sessions import FetchSession, SessionPartition, TopicReference
from floodmark.replication.leadership import Follower
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.world import FileRange
from floodmark.storage.aborted import aborted_between, has_aborts
from floodmark.storage.errors import CorruptLog
from floodmark.storage.verification import verify

SENDFILE_BYTES = 64 * 1024
"""Below this, copying the bytes into the reply costs less than another system call."""
MAX_COPIED_BYTES = 1024 * 1024
MAX_CHECKED_BYTES = 16 * 1024 * 1024
"""A reply ends early rather than hold up the event loop."""
FIRST_VERSION_WITH_STORAGE_ERROR = 6
NO_ERROR = ErrorCode.NONE
"""Looking a member up in its enumeration is slow before Python 3.12."""
FIRST_VERSION_WITH_ZSTD = 10
FIRST_VERSION_FROM_FOLLOWERS = 11


class FetchOperation:
    def __init__(
        self,
        manager: ReplicaManager,
        session: FetchSession,
        request: FetchRequest,
        version: int,
        hides: Callable[[TopicReference], bool] | None,
    ) -> None:
        self._hides = hides
        self.must_complete = False
        self._manager = manager
        self._session = session
        self._request = request
        self._version = version
        self._leader_only = session.replica_id >= 0 or version < FIRST_VERSION_FROM_FOLLOWERS
        state, config = request.replica_state, manager.host.config
        self._broker_epoch = -1 if state is None else state.replica_epoch
        self._max_bytes = min(request.max_bytes, config.fetch_max_bytes)
        self._bytes = self._throttled_bytes = 0
        self._urgent = False
        self._selecting = config.replica_selector_class is not None
        self._served: list[tuple[Follower, int]] = []
        self._to_check: list[tuple[Replica, int, PartitionData]] = []
        self._found: list[tuple[SessionPartition, PartitionData, Follower | bool]] = []
        """With each answer: False if it stays dirty, else True, or the follower that is idle."""

    def complete_now(self) -> None:
        self.must_complete = True
        self._session.changed.notify()

    def read(self, *, arriving: bool) -> bool:
        """Examine the dirty partitions. Return True if there is reason to answer now."""
        self._bytes, self._throttled_bytes, self._urgent, self._served = 0, 0, False, []
        self._to_check = []
        self._found = [self._examine(entry, arriving) for entry in list(self._session.dirty)]
        enough = self._bytes >= self._request.min_bytes
        return enough or self._urgent or self.must_complete or not self._session.entries

    def answers(self) -> list[tuple[TopicReference, PartitionData]]:
        """Return what the reader has not been told. Must follow `read` without an await."""
        dirty, answers, copied = self._session.dirty, [], 0
        budget = MAX_CHECKED_BYTES
        for replica, offset, answer in self._to_check:
            budget -= self._check(replica, offset, answer, budget)
        for follower, offset in self._served:
            follower.served_offset = offset
        if self._throttled_bytes:
            self._manager.host.leader_throttle.spend(self._throttled_bytes)
        for entry, answer, rests in self._found:
            if self._session.replica_id < 0 and entry.replica is not None:
                entry.replica.traffic.note_fetch(len(answer.records or b""), answer.error_code)
            if records := answer.records:
                small = len(records) < SENDFILE_BYTES and copied < MAX_COPIED_BYTES
                if small and isinstance(records, FileRange):
                    answer.records = records.read()
                    copied += records.length
                # F13: to the back, so that one busy partition cannot use up every reply.
                dirty[entry] = dirty.pop(entry)
            elif rests:
                del dirty[entry]
                entry.idle_follower = rests if isinstance(rests, Follower) else None
            told = None
            if (
                not answer.error_code
                and answer.diverging_epoch is None
                and answer.preferred_read_replica < 0
            ):
                told = (answer.high_watermark, answer.log_start_offset, answer.last_stable_offset)
            if records or told is None or told != entry.sent:
                entry.sent = told
                answers.append((entry.topic, answer))
        return answers

    def _examine(
        self, entry: SessionPartition, arriving: bool
    ) -> tuple[SessionPartition, PartitionData, Follower | bool]:
        wanted = entry.wanted
        answer = PartitionData(
            partition_index=wanted.partition, high_watermark=-1, aborted_transactions=None
        )
        replica = entry.replica
        if self._hides is not None and self._hides(entry.topic):
            answer.error_code, replica = ErrorCode.TOPIC_AUTHORIZATION_FAILED, None
        # A replica that has been retired has closed its log.
        elif replica is None or replica.log.closed or not self._session.by_id:
            replica = self._find(entry, answer)
        if replica is not None:
            answer.error_code = self._admit(replica, wanted) or check_range(replica, wanted, answer)
            if not answer.error_code and answer.diverging_epoch is None:
                try:
                    return entry, answer, self._read(entry, replica, answer, arriving)
                except CorruptLog as error:
                    self._refuse(replica, answer, error)
        self._urgent = True
        return entry, answer, False

    def _check(self, replica: Replica, offset: int, answer: PartitionData, budget: int) -> int:
        """D1: keep only the batches that pass their check. Return the work that it took."""
        found, answer.records = answer.records, b""
        assert isinstance(found, FileRange)
        if budget <= 0:
            return 0
        try:
            data, end_offset, cost = verify(replica.log, offset, found, budget)
            if answer.aborted_transactions is not None and has_aborts(replica.log, offset):
                answer.aborted_transactions = [
                    AbortedTransaction(producer_id=each.producer_id, first_offset=each.first_offset)
                    for each in aborted_between(replica.log, offset, end_offset)
                ]
        except CorruptLog as error:
            self._refuse(replica, answer, error)
            return 0
        is_small = len(data) < SENDFILE_BYTES and MAX_CHECKED_BYTES - budget < MAX_COPIED_BYTES
        answer.records = data if is_small else FileRange(found.file, found.position, len(data))
        return cost

    def _refuse(self, replica: Replica, answer: PartitionData, error: CorruptLog) -> None:
        answer.error_code = replica.health.report(error)
        is_old = self._version < FIRST_VERSION_WITH_STORAGE_ERROR
        if is_old and answer.error_code == ErrorCode.KAFKA_STORAGE_ERROR:
            answer.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER

    def _find(self, entry: SessionPartition, answer: PartitionData) -> Replica | None:
        if isinstance(entry.topic, str):
            replica = self._manager.find(entry.topic, b"", entry.wanted.partition)
        else:
            replica = self._manager.find(None, entry.topic, entry.wanted.partition)
        if isinstance(replica, ErrorCode):
            answer.error_code = replica
            return None
        entry.watch(replica)
        return replica

    def _admit(self, replica: Replica, wanted: FetchPartition) -> ErrorCode:
        epoch = wanted.current_leader_epoch
        if epoch != replica.partition.leader_epoch and (error := replica.check_epoch(epoch)):
            return error
        if (
            self._version < FIRST_VERSION_WITH_ZSTD
            and replica.log.config.compression_type == "zstd"
        ):
            return ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
        sender = self._session.replica_id
        if replica.leadership is None:
            return ErrorCode.NOT_LEADER_OR_FOLLOWER if self._leader_only else NO_ERROR
        if sender >= 0:
            broker = self._manager.image.brokers.get(sender)
            if sender not in replica.leadership.followers:
                return ErrorCode.UNKNOWN_LEADER_EPOCH
            if broker is None or self._broker_epoch < broker.epoch:
                Mark.F3_OLDER_BROKER_EPOCH.reach()
                return ErrorCode.NOT_LEADER_OR_FOLLOWER
        return NO_ERROR

    def _read(
        self, entry: SessionPartition, replica: Replica, answer: PartitionData, arriving: bool
    ) -> Follower | bool:
        follower = None
        if self._session.replica_id >= 0:
            assert replica.leadership is not None
            follower = replica.leadership.followers[self._session.replica_id]
            # Only on arrival: while the fetch is parked, the follower may restart without its log.
            if arriving:
                follower.broker_epoch = self._broker_epoch
                follower.start_offset = entry.wanted.log_start_offset
                replica.note_fetch(follower, entry.wanted.fetch_offset, self._session.used_at)
        answer.high_watermark = answer.last_stable_offset = replica.high_watermark
        answer.log_start_offset = replica.log.start_offset
        if follower is None:
            answer.last_stable_offset = replica.stable_offset
            return self._read_for_consumer(replica, entry.wanted, answer)
        if entry.sent is not None and (
            entry.sent[1] != answer.log_start_offset
            or (self._selecting and entry.sent[0] != answer.high_watermark)
        ):
            self._urgent = True
        return self._read_for_follower(replica, follower, entry.wanted, answer)

    def _read_for_consumer(
        self, replica: Replica, wanted: FetchPartition, answer: PartitionData
    ) -> bool:
        offset = wanted.fetch_offset
        rack = self._request.rack_id
        brokers = replica.host.image.brokers
        if self._request.isolation_level:
            answer.aborted_transactions = ()
        if (
            self._selecting
            and replica.leadership
            and rack not in ("", replica.host.config.broker_rack)
        ):
            answer.preferred_read_replica = replica.leadership.nearest(
                offset, lambda member: member in brokers and brokers[member].rack == rack
            )
            if answer.preferred_read_replica >= 0:
                Mark.F16_SENT_TO_A_FOLLOWER.reach()
                self._urgent = True
                return False
        log, committed_only = replica.log, self._request.isolation_level
        limit = answer.last_stable_offset if committed_only else replica.high_watermark
        may_be_compacted = offset < log.cleaned_offset or "compact" in log.config.cleanup_policy
        first = log.skip_empty_batches(offset, limit) if may_be_compacted else offset
        if first < limit and (
            found := self._take(replica, first, limit, wanted.partition_max_bytes)
        ):
            answer.records = found
            # A short read is copied anyway, and the list of aborts needs to know where one ends.
            is_bulk = found.length >= SENDFILE_BYTES and not (
                committed_only and has_aborts(log, first)
            )
            if not (is_bulk and log.is_fresh(first)):
                self._to_check.append((replica, first, answer))
        return offset >= replica.high_watermark

    def _read_for_follower(
        self, replica: Replica, follower: Follower, wanted: FetchPartition, answer: PartitionData
    ) -> Follower | bool:
        log, offset, room = replica.log, wanted.fetch_offset, wanted.partition_max_bytes
        in_sync = follower.broker_id in replica.partition.isr
        if offset >= log.end_offset:
            return follower if in_sync and offset == follower.position else False
        if throttled := replica.throttled_as_leader and not replica.waits_for(follower):
            room = min(room, replica.host.leader_throttle.allowance() - self._throttled_bytes)
            if room <= 0:
                Mark.R7_LEADER_THROTTLED.reach()
                return False
        if found := self._take(replica, offset, log.end_offset, room):
            answer.records = found
            # A follower that asks again may have refused what it got.
            if offset == follower.served_offset or not log.is_fresh(offset):
                self._to_check.append((replica, offset, answer))
            self._served.append((follower, offset))
            if throttled:
                self._throttled_bytes += found.length
        return False

    def _take(self, replica: Replica, offset: int, limit: int, room: int) -> FileRange | None:
        room = min(room, self._max_bytes - self._bytes)
        if found := replica.read(offset, limit, room, overshoot=not self._bytes):
            self._bytes += found.length
            # Waiting would not make such a read longer.
            self._urgent |= not replica.log.can_grow(found)
        return found


def check_range(replica: Replica, wanted: FetchPartition, answer: PartitionData) -> ErrorCode:
    """Fill in a diverging epoch, or return an error, if the reader's log does not match."""
    log, offset = replica.log, wanted.fetch_offset
    # A follower's records below our start could be ones that were never committed. If the epochs
    # that would tell are gone too, it must drop them before it may count as in sync.
    unverifiable = 0 <= wanted.log_start_offset < log.start_offset and log.epochs.predates(
        wanted.last_fetched_epoch
    )
    if offset >= log.start_offset and not unverifiable:
        diverging = log.epochs.divergence(wanted.last_fetched_epoch, offset, log.end_offset)
        if diverging is not None:
            answer.diverging_epoch = EpochEndOffset(epoch=diverging[0], end_offset=diverging[1])
            answer.high_watermark = replica.high_watermark
            answer.last_stable_offset = replica.stable_offset
            answer.log_start_offset = log.start_offset
            return NO_ERROR
        if offset <= log.end_offset:
            return NO_ERROR
    answer.log_start_offset = log.start_offset
    return ErrorCode.OFFSET_OUT_OF_RANGE
