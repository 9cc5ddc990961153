"""One share group's place in one partition, at that partition's leader.

A change is made in memory, and a reply that shows it waits until the coordinator has stored it. If
that fails, the whole state is dropped and loaded again (C7).
"""

import asyncio
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from floodmark.config.group import GroupConfig
from floodmark.groups.share import reading
from floodmark.groups.share.dead_letters import DeadLetters
from floodmark.groups.share.progress_store import ProgressStore
from floodmark.groups.share.window import Progress, Rules, Span, State, Window
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.replication.replica import Replica
from floodmark.runtime.limited_log import LimitedLog
from floodmark.runtime.tasks import Backoff, Signal

MAX_BATCHES_AT_ONCE = 2000
_ERRORS_FOR_CLIENTS = {
    ErrorCode.FENCED_STATE_EPOCH: ErrorCode.NONE,
    ErrorCode.GROUP_ID_NOT_FOUND: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
}
"""Clients try again after these, and after NOT_LEADER_OR_FOLLOWER, which stands for all others."""


class Wish(NamedTuple):
    member: str
    records: int
    size: int
    is_exact: bool
    """Otherwise `records` is rounded up to whole batches."""
    is_first: bool
    """The member has been given nothing else in this fetch."""


class Acquired(NamedTuple):
    batches: list[memoryview]
    spans: list[Span]
    ends_the_fetch: bool = False


class SharePartition:
    def __init__(
        self, group_id: str, replica: Replica, store: ProgressStore, dead_letters: DeadLetters
    ) -> None:
        self.readers: dict[Signal, None] = {}
        """Of the sessions that fetch it. Whoever got records last is told last."""
        self.closed, self.error = False, ErrorCode.NONE
        self._group_id, self._replica, self._host = group_id, replica, replica.host
        self._leadership, self._store, self._dead_letters = replica.leadership, store, dead_letters
        self._window: Window | None = None
        self._changes = self._stored = 0
        self._changed, self._notices = Signal(), LimitedLog(__name__)
        replica.consumer_watchers[self] = None
        self._tasks = [
            self._host.tasks.start(each) for each in (self._run(), self._write_dead_letters())
        ]

    def mark_dirty(self, *, wake: bool) -> None:
        if self._replica.leadership is not self._leadership:
            self._close(ErrorCode.NONE)
        self._wake_readers()

    def add_reader(self, reader: Signal) -> None:
        """Its group's offsets may have been moved meanwhile, which only storing would show."""
        self.readers[reader] = None
        self._note_change()

    def remove_reader(self, reader: Signal) -> None:
        self.readers.pop(reader, None)
        self._changed.notify()

    def acquire(self, wish: Wish) -> Acquired:
        acquired, window, rules = Acquired([], []), self._window, self._rules
        if window is None or self.closed:
            return acquired
        log = self._replica.log
        window.keep_within(range(log.start_offset, log.end_offset))
        if (offset := window.next_offset(rules)) is None:
            return acquired
        records, size, has_skipped = wish.records, wish.size, False
        try:
            for count, (header, batch) in enumerate(
                reading.batches_from(self._replica, offset, self._config)
            ):
                offsets = range(header.base_offset, header.end_offset)
                alone = wish.is_first and not acquired.spans
                if batch is None:
                    window.finish(offsets, State.AVAILABLE)
                    has_skipped = True
                elif len(batch) > size and not alone:
                    break
                elif spans := window.acquire(
                    offsets,
                    records if wish.is_exact else len(offsets),
                    wish.member,
                    self._lock_end(),
                    rules,
                    alone=alone,
                ):
                    acquired.batches.append(batch)
                    acquired.spans.extend(spans)
                    records = records - sum(each.stop - each.start for each in spans)
                    size = size - len(batch)
                    if spans[-1].deliveries >= rules.delivery_limit:
                        return acquired._replace(ends_the_fetch=True)
                is_full = (
                    offsets.stop >= window.stop
                    and window.stop - window.start >= rules.max_in_flight
                )
                if records <= 0 or is_full or count >= MAX_BATCHES_AT_ONCE:
                    break
        except ApiError:
            if not acquired.spans:
                raise
        finally:
            window.tidy()
            if acquired.spans or has_skipped:
                self._note_change()
        return acquired

    def acknowledge(self, member: str, acknowledged: Sequence[tuple[range, int]]) -> None:
        if self._window is None or self.closed:
            raise ApiError(ErrorCode.INVALID_RECORD_STATE, "The member's locks have ended.")
        self._window.acknowledge(member, acknowledged, self._lock_end(), self._rules)
        self._note_change()

    def release(self, member: str) -> None:
        if self._window and self._window.release(lambda each: each.member == member, self._rules):
            self._note_change()

    async def stored(self) -> bool:
        """Wait until the state as it is now cannot be lost. Return False if it was dropped."""
        changes = self._changes
        await self._changed.until(lambda: self._stored >= changes or self.closed)
        return self._stored >= changes

    @property
    def _config(self) -> GroupConfig:
        return self._host.image.group_config(self._group_id)

    @property
    def _rules(self) -> Rules:
        config = self._config
        has_dead_letters = bool(config.errors_deadletterqueue_topic_name)
        return Rules(
            config.share_delivery_count_limit,
            config.share_partition_max_record_locks,
            has_dead_letters,
        )

    def _lock_end(self) -> float:
        return self._host.clock.now() + self._config.share_record_lock_duration_ms / 1000

    def _note_change(self) -> None:
        self._changes += 1
        if self._window is not None:
            self._window.tidy()
        self._changed.notify()
        self._wake_readers()

    def _wake_readers(self) -> None:
        for reader in self.readers:
            reader.notify()

    def _close(self, error: ErrorCode) -> None:
        if not self.closed:
            self.closed, self.error = True, error
            for each in self._tasks:
                each.cancel()
            asyncio.get_running_loop().call_soon(self._replica.consumer_watchers.pop, self)
            self._changed.notify()
            self._wake_readers()

    async def _run(self) -> None:
        clock = self._host.clock
        try:
            window = self._window = await self._load()
            self._note_change()
            while self._is_needed(window):
                if (changes := self._changes) > self._stored:
                    await self._store.save(window.progress())
                    self._stored = changes
                    self._changed.notify()
                else:
                    deadline = window.next_deadline()
                    await self._changed.wait(
                        None if deadline == inf else max(deadline - clock.now(), 0.001)
                    )
                if window.release(lambda each: each.deadline <= clock.now(), self._rules):
                    self._note_change()
            self._close(ErrorCode.NONE)
        except ApiError as error:
            self._close(_ERRORS_FOR_CLIENTS.get(error.code, ErrorCode.NOT_LEADER_OR_FOLLOWER))

    async def _load(self) -> Window:
        progress, leadership = await self._store.load(), self._leadership
        assert leadership is not None
        if progress is None:
            # A new leader's high watermark may be behind what a member has seen committed.
            while self._replica.high_watermark < leadership.epoch_start_offset:
                await asyncio.sleep(0.05)
            progress = Progress(await reading.first_offset(self._replica, self._config))
        return Window(progress)

    def _is_needed(self, window: Window) -> bool:
        is_busy = any(each.state in (State.ACQUIRED, State.ARCHIVING) for each in window.spans)
        return bool(self.readers) or is_busy or self._stored < self._changes

    async def _write_dead_letters(self) -> None:
        backoff = Backoff(0.05, 5.0)
        while True:
            await self._changed.until(
                lambda: self._window and any(self._window.having(State.ARCHIVING))
            )
            window, log = self._window, self._replica.log
            assert window is not None
            window.keep_within(range(log.start_offset, log.end_offset))
            if (span := next(window.having(State.ARCHIVING), None)) is None:
                continue
            try:
                written = range(span.start, span.stop)
                if self._rules.has_dead_letters:
                    written = await self._dead_letters.write(replace(span), self._config)
            except ApiError as error:
                self._notices.say(
                    f"share group {self._group_id} keeps the records of {self._replica.name} that "
                    f"it has given up: {error.message}"
                )
                await asyncio.sleep(backoff.next())
            else:
                backoff.reset()
                window.finish(written, State.ARCHIVING)
                self._note_change()
