"""Serves one fetch, of a follower or of a consumer (F3, F5, F7, F8, F13, F15)."""

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import (
    EpochEndOffset,
    FetchPartition,
    FetchRequest,
    PartitionData,
)
from floodmark.replication.leadership import Follower
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.replica import Replica
from floodmark.replication.sessions import Entry, Session, TopicReference
from floodmark.runtime.world import FileRange

SENDFILE_BYTES = 64 * 1024
"""Below this, copying the bytes into the reply costs less than another system call."""
MOST_COPIED_BYTES = 1024 * 1024
FIRST_VERSION_FROM_FOLLOWERS = 11


class Reading:
    def __init__(
        self, manager: ReplicaManager, session: Session, request: FetchRequest, version: int
    ) -> None:
        self.hurried = False
        self._manager = manager
        self._session = session
        self._request = request
        self._leader_only = session.replica_id >= 0 or version < FIRST_VERSION_FROM_FOLLOWERS
        self._broker_epoch = request.replica_state.replica_epoch if request.replica_state else -1
        self._most_bytes = min(request.max_bytes, manager.host.config.fetch_max_bytes)
        self._bytes = 0
        self._urgent = False
        self._found: list[tuple[Entry, PartitionData, Follower | bool]] = []
        """With each answer: whether the entry may rest, and for a follower, as whom."""

    def hurry(self) -> None:
        self.hurried = True
        self._session.news.notify()

    def look(self, *, arriving: bool) -> bool:
        """Examine the stirred entries. Return True if there is reason to answer now."""
        self._bytes, self._urgent = 0, False
        self._found = [self._examine(entry, arriving) for entry in list(self._session.stirred)]
        enough = self._bytes >= self._request.min_bytes
        return enough or self._urgent or self.hurried or not self._session.entries

    def answers(self) -> list[tuple[TopicReference, PartitionData]]:
        """Return what the reader has not been told. Must follow `look` without an await."""
        stirred, answers, copied = self._session.stirred, [], 0
        for entry, answer, rests in self._found:
            records = answer.records
            if isinstance(records, FileRange):
                if records.length < SENDFILE_BYTES and copied < MOST_COPIED_BYTES:
                    answer.records = records.read()
                    copied += records.length
                # F13: to the back, so that one busy partition cannot use up every reply.
                stirred[entry] = stirred.pop(entry)
            elif rests:
                del stirred[entry]
                entry.resting_as = rests if isinstance(rests, Follower) else None
            told = None
            if not answer.error_code and answer.diverging_epoch is None:
                told = (answer.high_watermark, answer.log_start_offset)
            if records or told is None or told != entry.sent:
                entry.sent = told
                answers.append((entry.topic, answer))
        return answers

    def _examine(
        self, entry: Entry, arriving: bool
    ) -> tuple[Entry, PartitionData, Follower | bool]:
        wanted, topic = entry.wanted, entry.topic
        answer = PartitionData(
            partition_index=wanted.partition, high_watermark=-1, aborted_transactions=None
        )
        if isinstance(topic, str):
            replica = self._manager.find(topic, b"", wanted.partition)
        else:
            replica = self._manager.find(None, topic, wanted.partition)
        if isinstance(replica, ErrorCode):
            answer.error_code = replica
        else:
            entry.watch(replica)
            answer.error_code = self._admit(replica, wanted) or check_range(replica, wanted, answer)
            if not answer.error_code and answer.diverging_epoch is None:
                return entry, answer, self._read(replica, wanted, answer, arriving)
        self._urgent = True
        return entry, answer, False

    def _admit(self, replica: Replica, wanted: FetchPartition) -> ErrorCode:
        if error := replica.check_epoch(wanted.current_leader_epoch):
            return error
        sender = self._session.replica_id
        if replica.leadership is None:
            return ErrorCode.NOT_LEADER_OR_FOLLOWER if self._leader_only else ErrorCode.NONE
        if sender >= 0:
            broker = self._manager.image.brokers.get(sender)
            if sender not in replica.leadership.followers:
                return ErrorCode.UNKNOWN_LEADER_EPOCH
            if broker is None or self._broker_epoch < broker.epoch:
                return ErrorCode.NOT_LEADER_OR_FOLLOWER
        return ErrorCode.NONE

    def _read(
        self, replica: Replica, wanted: FetchPartition, answer: PartitionData, arriving: bool
    ) -> Follower | bool:
        log, offset, session = replica.log, wanted.fetch_offset, self._session
        rests: Follower | bool
        if session.replica_id < 0:
            limit = replica.high_watermark
            rests = offset >= limit
        else:
            assert replica.leadership is not None
            limit, follower = log.end_offset, replica.leadership.followers[session.replica_id]
            # Only on arrival: while the fetch is parked, the follower may restart without its log.
            if arriving:
                follower.broker_epoch = self._broker_epoch
                follower.start_offset = wanted.log_start_offset
                replica.note_fetch(follower, offset, session.used_at)
            at_end = offset == follower.position == limit
            rests = follower if at_end and follower.broker_id in replica.partition.isr else False

        answer.high_watermark = answer.last_stable_offset = replica.high_watermark
        answer.log_start_offset = log.start_offset
        if self._request.isolation_level:
            answer.aborted_transactions = ()
        if offset < limit:
            room = min(wanted.partition_max_bytes, self._most_bytes - self._bytes)
            if found := log.read(offset, limit, room, overshoot=not self._bytes):
                answer.records = found
                self._bytes += found.length
                # A read ends with its segment, so waiting would not make this one longer.
                self._urgent |= found.file is not log.segments[-1].file
        return rests


def check_range(replica: Replica, wanted: FetchPartition, answer: PartitionData) -> ErrorCode:
    """Fill in a diverging epoch, or return an error, if the reader's log does not match."""
    log, offset = replica.log, wanted.fetch_offset
    if offset >= log.start_offset:
        diverging = log.epochs.divergence(wanted.last_fetched_epoch, offset, log.end_offset)
        if diverging is not None:
            answer.diverging_epoch = EpochEndOffset(epoch=diverging[0], end_offset=diverging[1])
            answer.high_watermark = answer.last_stable_offset = replica.high_watermark
            answer.log_start_offset = log.start_offset
            return ErrorCode.NONE
        if offset <= log.end_offset:
            return ErrorCode.NONE
    answer.log_start_offset = log.start_offset
    return ErrorCode.OFFSET_OUT_OF_RANGE
