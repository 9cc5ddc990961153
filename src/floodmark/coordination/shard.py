"""The state in one partition of an internal topic, for as long as this broker leads it.

A change is made in memory and appended at once. Every reply then waits until the log is
committed, so no client learns of a state that the next coordinator might not have.
"""

import asyncio
from collections.abc import Callable, Sequence

from floodmark.protocol import batch as batches
from floodmark.protocol.batch import Header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker, read_marker
from floodmark.replication.replica import Replica
from floodmark.runtime.tasks import Signal, Tasks, yield_to_loop
from floodmark.runtime.world import Random
from floodmark.storage.errors import CorruptLog
from floodmark.storage.verification import read_verified

SLICE_BYTES = 64 * 1024
RETRY_INTERVAL = 0.2

Entry = tuple[bytes, bytes | None]
"""A record's key and value."""


class Shard:
    def __init__(self, replica: Replica, random: Random) -> None:
        self.replica = replica
        self.host = replica.host
        self.config = replica.host.config
        self.clock = replica.host.clock
        self.random = random
        self.epoch = replica.partition.leader_epoch
        self.loaded = self.closed = False
        self.changed = Signal()
        self.tasks = Tasks(self._task_failed)
        self._applied_offset = 0

    def replay(self, header: Header, record: batches.Record) -> None:
        raise NotImplementedError

    def replay_marker(self, marker: Marker) -> None:
        """Only offsets are written in transactions."""

    def begin(self) -> None:
        """The log is read: start whatever runs on its own."""
        raise NotImplementedError

    @property
    def is_current(self) -> bool:
        # The image can be a moment ahead of the replica.
        partition = self.host.image.partition(self.replica.key)
        return not self.closed and partition is not None and partition.leader_epoch == self.epoch

    def close(self) -> None:
        self.closed = True
        self.tasks.cancel()
        self.changed.notify()

    async def load(self) -> None:
        replica = self.replica
        while self.is_current:
            try:
                if not self._replay_slice() and replica.takes_writes:
                    break
            except CorruptLog as error:
                replica.health.report(error)
            await asyncio.sleep(0 if replica.health.is_good else RETRY_INTERVAL)
        if self.is_current:
            self.catch_up()
            self.loaded = True
            self.begin()
            self.changed.notify()

    def catch_up(self) -> None:
        """Take in the markers that transaction coordinators have appended."""
        try:
            while self._replay_slice():
                pass
        except CorruptLog as error:
            self.replica.health.report(error)
            raise self._start_over() from error

    def check_writable(self) -> None:
        leadership = self.replica.leadership
        if leadership is None or not self.is_current:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        if leadership.under_min_isr:
            message = f"Too few replicas of {self.replica.name} are in sync."
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)

    def write(self, entries: Sequence[Entry], producer: tuple[int, int] | None = None) -> int:
        """Append one batch, in the transaction of a producer if one is given. Return its offset."""
        if not self.is_current:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        self.catch_up()
        offset, (producer_id, epoch) = self._applied_offset, producer or (-1, -1)
        if entries:
            batch = batches.build_batch(
                [value for _, value in entries],
                self.clock.wall_milliseconds(),
                keys=[key for key, _ in entries],
                attributes=batches.TRANSACTIONAL if producer else 0,
                producer_id=producer_id,
                producer_epoch=epoch,
                base_sequence=0 if producer else -1,
            )
            try:
                self.replica.append_as_leader(batches.read_header(batch), batch)
            except ApiError as error:
                raise self._start_over() from error
            self._applied_offset = self.replica.log.end_offset
        return offset

    async def committed(self) -> None:
        """Wait until the state as it is now cannot be lost, or refuse."""
        error = await self.replica.committed(self.config.offsets_commit_timeout_ms / 1000)
        if error == ErrorCode.REQUEST_TIMED_OUT:
            raise ApiError(
                ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{self.replica.name} does not commit."
            )
        if error:
            raise ApiError(ErrorCode.NOT_COORDINATOR)

    def every(
        self, milliseconds: int, items: Callable[[], list[str]], action: Callable[[str], None]
    ) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(milliseconds / 1000)
                for number, item in enumerate(items(), 1):
                    if self.is_current:
                        self.catch_up()
                        action(item)
                    if not number % 100:
                        await yield_to_loop()

        self.tasks.start(repeat())

    def _start_over(self) -> ApiError:
        """Memory and the log now differ. The next request finds no shard, and has one loaded."""
        self.close()
        return ApiError(ErrorCode.NOT_COORDINATOR)

    def _task_failed(self, error: BaseException) -> None:
        if not (self.closed and isinstance(error, ApiError)):
            self.host.tasks.on_failure(error)

    def _replay_slice(self) -> bool:
        log = self.replica.log
        offset = self._applied_offset = max(self._applied_offset, log.start_offset)
        if (
            found := self.replica.read(offset, log.end_offset, SLICE_BYTES, overshoot=True)
        ) is None:
            return False
        for header, batch in batches.split_batches(read_verified(log, offset, found)):
            if header.attributes & batches.CONTROL:
                self.replay_marker(read_marker(header, batch))
            else:
                for record in batches.read_records(header, batch):
                    self.replay(header, record)
            self._applied_offset = header.end_offset
        return True
