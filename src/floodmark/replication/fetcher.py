"""The follower's side: fetches partitions from one leader, appends, and truncates.

A follower's log is always a prefix of its leader's once the leader has accepted its fetch. Each
fetch names the epoch of the log's last batch. If the leader's log left that epoch earlier, the
follower truncates there, and syncs before it appends anything. A reply to an older epoch or offset
is dropped (F1, F2, F6, F9-F11, F14, R7).
"""

import asyncio
import logging
from dataclasses import dataclass

from floodmark.metadata.records import Broker
from floodmark.network.client import Client, Unreachable
from floodmark.protocol import private
from floodmark.protocol.batch import HEADER_BYTES, Header, build_filler, is_intact, read_header
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import fetch
from floodmark.replication.fetch_sessions import MAX_EPOCH
from floodmark.replication.replica import Replica, ReplicaContext
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Backoff, Signal, Tasks
from floodmark.runtime.world import Connector, DiskFull
from floodmark.storage.errors import CorruptLog
from floodmark.storage.tail import valid_batches

logger = logging.getLogger(__name__)

FIRST_BACKOFF = 0.01


@dataclass(slots=True, eq=False)
class FetchState:
    """A replica's place on a fetcher, for one leader epoch."""

    replica: Replica
    leader_epoch: int
    backoff: Backoff
    began_empty: bool
    """All that the replica holds came from this leader."""
    requested_offset: int | None = None
    """What the leader's session holds for it. None until it is listed in a request."""


def misses_a_deletion(state: FetchState, headers: list[Header]) -> bool:
    """K5: what the replica had before may hold a value whose tombstone the leader has dropped."""
    return not state.began_empty and any(each.dropped_a_deletion for each in headers)


class Fetcher:
    """Lists only what changed in each request, so an idle partition costs nothing."""

    def __init__(self, host: ReplicaContext, network: Connector, tasks: Tasks, leader: int) -> None:
        self._host = host
        self._config = host.config
        self._network = network
        self._tasks = tasks
        self._leader = leader
        self._followed: dict[PartitionKey, FetchState] = {}
        self._fetching: dict[PartitionKey, FetchState] = {}
        """The followed partitions that are not paused."""
        self._changed: dict[PartitionKey, None] = {}
        self._unsynced: dict[Replica, None] = {}
        """H6: a fetch claims all before its offset, so the next one waits for these."""
        self._session_id = self._session_epoch = 0
        self._client: Client | None = None
        self._registration: Broker | None = None
        self._may_be_parked = False
        self._wakeup = Signal()
        self._backoff = self._new_backoff()
        tasks.start(self._run())

    def add(self, replica: Replica) -> None:
        source = self._host.image.brokers.get(self._leader)
        is_empty = not replica.log.size and not replica.log.producers.producers
        began_empty = is_empty or (source is not None and replica.only_source == source.epoch)
        replica.only_source = source.epoch if source and began_empty else None
        state = FetchState(
            replica, replica.partition.leader_epoch, self._new_backoff(), began_empty
        )
        self._followed[replica.key] = state
        replica.on_start_raised = lambda: self._list_again(state)
        self._resume(state)

    def remove(self, key: PartitionKey) -> None:
        self._pause(self._followed.pop(key))
        if not self._followed and self._client is not None:
            # The leader may be dead and silent, and its successor must not wait for a timeout.
            self._client.close()

    def _new_backoff(self) -> Backoff:
        return Backoff(FIRST_BACKOFF, self._config.replica_fetch_backoff_ms / 1000)

    def _pause(self, state: FetchState) -> None:
        self._fetching.pop(state.replica.key, None)
        self._changed[state.replica.key] = None
        state.requested_offset = None

    def _resume(self, state: FetchState) -> None:
        if self._followed.get(state.replica.key) is state:
            self._fetching[state.replica.key] = state
            self._hold_until_synced(state.replica)
            self._list_again(state)

    def _hold_until_synced(self, replica: Replica) -> None:
        if replica.position < replica.log.end_offset:
            self._unsynced[replica] = None

    def _list_again(self, state: FetchState) -> None:
        key = state.replica.key
        if self._fetching.get(key) is not state:
            return
        self._changed[key] = None
        self._wakeup.notify()
        if self._may_be_parked and self._client is not None:
            # F10: a leader ends a follower's parked fetch when any request comes after it.
            self._may_be_parked = False
            self._client.post(private.PROBE, private.ProbeRequest(), 0)

    async def _run(self) -> None:
        timeout = (
            self._config.replica_socket_timeout_ms + self._config.replica_fetch_wait_max_ms
        ) / 1000
        try:
            while True:
                await self._wakeup.until(lambda: self._fetching)
                if self._unsynced:
                    await self._unsynced.popitem()[0].synced()
                elif not await self._fetch(timeout):
                    self._session_epoch = 0
                    await self._wakeup.wait(self._backoff.next())
        finally:
            if self._client is not None:
                self._client.close()

    async def _fetch(self, timeout: float) -> bool:
        if (leader := self._host.image.brokers.get(self._leader)) is None:
            return False
        self._registration, address = leader, leader.peer_address
        if self._client is None or self._client.address != address:
            if self._client is not None:
                self._client.close()
            self._client = Client(self._network, address)
        try:
            response = await self._client.request(
                fetch.API, self._request(), timeout, follow_up=self._handle_response
            )
        except Unreachable:
            return False
        finally:
            self._may_be_parked = False
        return not response.error_code

    def _handle_response(self, response: fetch.FetchResponse) -> fetch.FetchRequest | None:
        """Return the next request, if nothing stands in its way."""
        self._may_be_parked = False
        if response.error_code:
            Mark.F14_SESSION_LOST.reach()
            return None
        self._session_id = response.session_id
        self._session_epoch = self._session_epoch % MAX_EPOCH + 1
        if not response.session_id:
            self._session_epoch = 0
        for topic in response.responses:
            for answer in topic.partitions:
                state = self._fetching.get((topic.topic_id, answer.partition_index))
                # F9: a partition that joined since, or has another epoch now, has asked nothing.
                if state and state.requested_offset == state.replica.log.end_offset:
                    self._handle_partition(state, answer)
        self._backoff.reset()
        # A leader that has registered anew may have another address.
        same_leader = self._host.image.brokers.get(self._leader) is self._registration
        return self._request() if self._fetching and same_leader and not self._unsynced else None

    def _request(self) -> fetch.FetchRequest:
        config = self._config
        listed: dict[bytes, list[fetch.FetchPartition]] = {}
        forgotten: dict[bytes, list[int]] = {}
        for key in self._changed if self._session_epoch else self._fetching:
            if (state := self._fetching.get(key)) is None:
                forgotten.setdefault(key[0], []).append(key[1])
                continue
            log = state.replica.log
            state.requested_offset = log.end_offset
            # With no room, it still learns how far the leader has deleted.
            max_bytes = 0 if self._host.reserve.is_half_used else config.replica_fetch_max_bytes
            if (
                state.replica.throttled_as_follower
                and config.node_id not in state.replica.partition.isr
            ):
                max_bytes = min(max_bytes, self._host.follower_throttle.rate())
            listed.setdefault(key[0], []).append(
                fetch.FetchPartition(
                    partition=key[1],
                    current_leader_epoch=state.leader_epoch,
                    fetch_offset=log.end_offset,
                    last_fetched_epoch=log.epochs.last_epoch,
                    log_start_offset=log.start_offset,
                    partition_max_bytes=max_bytes,
                )
            )
        self._changed.clear()
        self._may_be_parked = True
        return fetch.FetchRequest(
            replica_state=fetch.ReplicaState(
                replica_id=config.node_id, replica_epoch=self._host.broker_epoch
            ),
            max_wait_ms=config.replica_fetch_wait_max_ms,
            min_bytes=config.replica_fetch_min_bytes,
            max_bytes=config.replica_fetch_response_max_bytes,
            session_id=self._session_id,
            session_epoch=self._session_epoch,
            topics=[
                fetch.FetchTopic(topic_id=topic_id, partitions=partitions)
                for topic_id, partitions in listed.items()
            ],
            forgotten_topics_data=[
                fetch.ForgottenTopic(topic_id=topic_id, partitions=partitions)
                for topic_id, partitions in forgotten.items()
            ]
            if forgotten
            else (),
        )

    def _handle_partition(self, state: FetchState, answer: fetch.PartitionData) -> None:
        if not answer.error_code and answer.diverging_epoch is None:
            self._append(state, answer)
        elif answer.error_code == ErrorCode.FENCED_LEADER_EPOCH:
            Mark.F10_FENCED_LEADER_EPOCH.reach()
            self._pause(state)
        elif answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
            # Either the leader has deleted all that this log could share with it, or this log is
            # empty and lies beyond the leader's: else it would have been told where it diverges.
            Mark.F10_RESTARTED_EMPTY.reach()
            self._restart_empty(state, answer.log_start_offset)
        elif answer.error_code:
            self._retry_later(state)
        elif (diverging := answer.diverging_epoch) is not None:
            self._truncate(state, diverging)

    def _restart_empty(self, state: FetchState, offset: int) -> None:
        logger.warning("%s: restarting empty at %d", state.replica.name, offset)
        state.replica.log.restart_at(offset)
        state.began_empty = True
        state.replica.only_source = self._registration.epoch if self._registration else None
        self._sync_then_resume(state)

    def _truncate(self, state: FetchState, diverging: fetch.EpochEndOffset) -> None:
        """Cut the log at the earlier of the two ends of the last epoch that both share (F6)."""
        replica, log = state.replica, state.replica.log
        own_end = log.epochs.lookup(diverging.epoch, log.end_offset)[1]
        offset = min(diverging.end_offset, own_end)
        logger.info("%s: truncating from %d to %d", replica.name, log.end_offset, offset)
        Mark.F6_TRUNCATED.reach()
        try:
            log.truncate(offset)
        except CorruptLog as error:
            replica.health.report(error)
            self._retry_later(state)
        else:
            self._sync_then_resume(state)

    def _append(self, state: FetchState, answer: fetch.PartitionData) -> None:
        replica, log, records = state.replica, state.replica.log, answer.records
        if records:
            assert isinstance(records, memoryview)
            if len(records) >= HEADER_BYTES and int.from_bytes(records[:8]) < log.end_offset:
                records = self._align(replica, records)
            headers = valid_batches(records, log.end_offset, log.epochs.last_epoch)
            if not headers:
                logger.error(
                    "%s: broker %d sent a corrupt batch at offset %d",
                    *(replica.name, self._leader, log.end_offset),
                )
            # The leader's file can be rewritten under a later epoch while the reply is on its way.
            while headers and headers[-1].leader_epoch > state.leader_epoch:
                headers.pop()
            if not headers:
                self._retry_later(state)
                return
            if log.end_offset < answer.high_watermark and misses_a_deletion(state, headers):
                Mark.K5_COPIED_AGAIN.reach()
                self._restart_empty(state, answer.log_start_offset)
                return
            self._store(state, headers, records[: sum([header.size for header in headers])])
            if replica.must_sync:
                self._hold_until_synced(replica)
            self._changed[replica.key] = None
            if not self._session_id and replica.key in self._fetching:
                # Without a session, it falls to us to put the served at the back of the line.
                self._fetching[replica.key] = self._fetching.pop(replica.key)
        if not replica.is_stalled_by_a_full_disk:
            state.backoff.reset()
        replica.follow_high_watermark(answer.high_watermark)
        if answer.log_start_offset > log.start_offset:
            replica.raise_start(answer.log_start_offset)
        if log.flush_is_due:
            self._sync_then_resume(state)
        # The high watermark has passed it, so no commit is waiting for this replica.
        if replica.throttled_as_follower and log.end_offset < answer.high_watermark:
            self._host.follower_throttle.spend(len(records or b""))
            if self._fetching.get(replica.key) is state and self._host.follower_throttle.wait():
                self._pause(state)
                Mark.R7_FOLLOWER_THROTTLED.reach()
                self._resume_within_rate(state)

    def _store(self, state: FetchState, headers: list[Header], batches: memoryview) -> None:
        replica = state.replica
        replica.is_stalled_by_a_full_disk = self._host.reserve.is_half_used
        try:
            if not replica.is_stalled_by_a_full_disk:
                replica.append_as_follower(headers, batches)
        except DiskFull:
            replica.is_stalled_by_a_full_disk = True
        if replica.is_stalled_by_a_full_disk:
            replica.health.report_full_disk()
            self._retry_later(state)

    def _align(self, replica: Replica, records: memoryview) -> memoryview:
        """Deal with a first batch that begins before the end of this log."""
        log, first = replica.log, read_header(records)
        if log.end_offset >= first.end_offset or not is_intact(first, records[: first.size]):
            return records
        if first.is_filler:
            # The leader has compacted further than this log reaches.
            Mark.F11_END_INSIDE_A_FILLER.reach()
            _, rest = build_filler(
                log.end_offset, first.end_offset, first.leader_epoch, first.attributes
            )
            return memoryview(b"".join([rest, records[first.size :]]))
        if not log.size:
            # DeleteRecords can leave the leader's log start inside a batch, which is copied whole.
            Mark.F11_START_INSIDE_A_BATCH.reach()
            log.restart_at(first.base_offset)
            replica.follow_high_watermark(first.base_offset)
        return records

    def _resume_within_rate(self, state: FetchState) -> None:
        replica = state.replica
        wait = self._host.follower_throttle.wait() if replica.throttled_as_follower else 0
        if wait and self._followed.get(replica.key) is state:
            asyncio.get_running_loop().call_later(wait, self._resume_within_rate, state)
        else:
            self._resume(state)

    def _retry_later(self, state: FetchState) -> None:
        self._pause(state)
        asyncio.get_running_loop().call_later(state.backoff.next(), self._resume, state)

    def _sync_then_resume(self, state: FetchState) -> None:
        """F6: a truncation must be on disk before anything is written over it."""
        replica = state.replica
        replica.follow_high_watermark(replica.high_watermark)
        self._pause(state)

        async def settle() -> None:
            await replica.settle()
            self._resume(state)

        self._tasks.start(settle())
