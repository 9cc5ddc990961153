"""The replicated log of metadata: appending to it, committing, and applying what is committed.

Only committed records reach the view, in order and a whole batch at a time. So every node passes
through images that the controller has had, and none has to be taken back (Q5, Q6, Q11).
"""

from collections.abc import Sequence

from floodmark.metadata.records import MetadataRecord, VotersChanged, decode_record, encode_record
from floodmark.metadata.view import MetadataView, decode_batches
from floodmark.protocol import batch as batches
from floodmark.raft.snapshots import SnapshotId, Snapshots
from floodmark.raft.state import LeaderState, LogPosition, QuorumState
from floodmark.raft.voters import Voters
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import Bytes, Clock
from floodmark.storage.log import Log
from floodmark.storage.verification import read_verified

METADATA_TOPIC_ID = (1).to_bytes(16)
APPLY_SLICE_BYTES = 128 * 1024
RECORDS_PER_SLICE = 500


class MetadataLog:
    def __init__(
        self,
        log: Log,
        snapshots: Snapshots,
        view: MetadataView,
        state: QuorumState,
        voters: Voters,
        clock: Clock,
        tasks: Tasks,
    ) -> None:
        self.log = log
        self.snapshots = snapshots
        self._view = view
        self._state = state
        self._voters = voters
        self._clock = clock
        self._tasks = tasks

    @property
    def position(self) -> LogPosition:
        return self.log.epochs.last_epoch, self.log.end_offset

    def append(self, records: Sequence[MetadataRecord]) -> None:
        """As the leader, add records that commit together or not at all."""
        assert self._state.leader_state is not None
        values = [encode_record(record) for record in records]
        batch = batches.build_batch(values, self._clock.wall_milliseconds())
        header = batches.read_header(batch)
        batches.stamp(header, batch, self.log.end_offset, self._state.epoch)
        self.append_batches([header], batch)
        self._tasks.start(self._flush_as_leader())
        self._state.changed.notify()

    def append_batches(self, headers: Sequence[batches.Header], content: memoryview) -> None:
        self.log.append(headers, content)
        self._note_voters(content)

    def truncate(self, offset: int) -> None:
        self.log.truncate(offset)
        self._voters.follow_log(self.log.end_offset)

    async def find_voters(self) -> None:
        """At a start, look through the log that follows the snapshot."""
        offset = self._view.image.end_offset
        while found := self.log.read(
            offset, self.log.end_offset, APPLY_SLICE_BYTES, overshoot=True
        ):
            offset = self._note_voters(read_verified(self.log, offset, found))
            await yield_to_loop()

    async def committed(self, leader_state: LeaderState, end_offset: int) -> bool:
        """Wait until the image holds a leader's records. False if its epoch ends first."""
        image = self._view.image
        await self._state.changed.until(
            lambda: self._state.leader_state is not leader_state or image.end_offset >= end_offset
        )
        return self._state.leader_state is leader_state

    async def install_snapshot(self, snapshot: SnapshotId, content: bytes) -> None:
        await self.snapshots.install(snapshot, content)
        self._voters.follow_log(self.log.end_offset)
        self._state.high_watermark = max(self._state.high_watermark, self._view.image.end_offset)
        self._state.changed.notify()

    def advance_high_watermark(self) -> None:
        before = self._state.high_watermark
        self._state.advance_high_watermark(self.log.flushed_offset)
        if self._state.high_watermark != before:
            self._state.changed.notify()

    async def keep_applying(self) -> None:
        view = self._view
        while True:
            await self._state.changed.until(
                lambda: self._state.high_watermark > view.image.end_offset
            )
            found = self.log.read(
                view.image.end_offset, self._state.high_watermark, APPLY_SLICE_BYTES, overshoot=True
            )
            assert found is not None
            offset, entries = view.image.end_offset, []
            content = read_verified(self.log, offset, found)
            for entry in decode_batches(content):
                entries.append(entry)
                if not len(entries) % RECORDS_PER_SLICE:
                    await yield_to_loop()
            if view.image.end_offset != offset:
                # A snapshot has taken the image further meanwhile.
                continue
            view.apply(entries)
            self._voters.follow_log(self.log.end_offset)
            self.snapshots.note_applied(len(content))
            self._state.changed.notify()
            await yield_to_loop()

    def _note_voters(self, content: Bytes) -> int:
        """Return the offset at which these batches end."""
        end_offset = 0
        for header, batch in batches.split_batches(content):
            end_offset = header.end_offset
            # Looking for the record's name spares decoding all others.
            if VotersChanged.__name__.encode() in bytes(batch):
                for stored in batches.read_records(header, batch):
                    if isinstance(record := decode_record(stored.value or b""), VotersChanged):
                        self._voters.note_change(stored.offset, record.voters)
        return end_offset

    async def _flush_as_leader(self) -> None:
        await self.log.flush()
        self.advance_high_watermark()
