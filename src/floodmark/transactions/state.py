"""One transactional id's state, and the decisions that change it. Nothing here waits.

Under the first protocol a client adds its partitions itself, and keeps its epoch from one
transaction to the next. Under the second, leaders add them, and every end raises the epoch, so
that no late message of one transaction can touch the next.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from floodmark.protocol.errors import ApiError, ErrorCode

NONE = -1
LAST_EPOCH = 32_766
"""The last that a producer gets: one more is kept for fencing it."""


class State(StrEnum):
    EMPTY = "Empty"
    ONGOING = "Ongoing"
    PREPARE_COMMIT = "PrepareCommit"
    PREPARE_ABORT = "PrepareAbort"
    COMPLETE_COMMIT = "CompleteCommit"
    COMPLETE_ABORT = "CompleteAbort"


class Transaction(Struct, frozen=True, omit_defaults=True):
    producer_id: int
    epoch: int
    timeout_ms: int
    updated_at: int
    state: State = State.EMPTY
    partitions: tuple[tuple[str, int], ...] = ()
    started_at: int = NONE
    previous: tuple[int, int] | None = None
    """The id and epoch of a producer that may not have heard of the last raise, and may go on."""
    next_producer_id: int = NONE
    """Takes over after a transaction that used up the epochs."""

    @property
    def producer(self) -> tuple[int, int]:
        return self.producer_id, self.epoch

    @property
    def is_ending(self) -> bool:
        return self.state in (State.PREPARE_COMMIT, State.PREPARE_ABORT)

    @property
    def successor(self) -> tuple[int, int]:
        return self.producer if self.next_producer_id == NONE else (self.next_producer_id, 0)

    def check_producer(self, producer: tuple[int, int]) -> None:
        if producer[0] != self.producer_id:
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if producer[1] != self.epoch:
            raise ApiError(ErrorCode.PRODUCER_FENCED)


NewId = Callable[[], int]


def initialise(
    old: Transaction | None,
    claimed: tuple[int, int] | None,
    timeout_ms: int,
    now: int,
    new_id: NewId,
) -> Transaction:
    """InitProducerId. If the result is an abort, the caller waits for its end and asks again."""
    if old is None:
        return Transaction(new_id(), 0, timeout_ms, now)
    if claimed is not None and claimed == old.previous:
        # A retry, or the producer whose transaction ran out of time.
        return (
            old
            if old.state is State.ONGOING
            else Transaction(*old.producer, timeout_ms, now, previous=claimed)
        )
    if claimed not in (None, old.producer):
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    if old.state is State.ONGOING:
        return replace(end_with_new_epoch(old, False, now, new_id), previous=claimed)
    producer = (new_id(), 0) if old.epoch >= LAST_EPOCH else (old.producer_id, old.epoch + 1)
    return Transaction(*producer, timeout_ms, now, previous=claimed)


def add_partitions(
    old: Transaction, partitions: Iterable[tuple[str, int]], now: int
) -> Transaction:
    joined = tuple(sorted({*old.partitions, *partitions}))
    if old.state is not State.ONGOING:
        return replace(old, state=State.ONGOING, partitions=joined, started_at=now, updated_at=now)
    return old if joined == old.partitions else replace(old, partitions=joined, updated_at=now)


def end(old: Transaction, producer: tuple[int, int], commit: bool, now: int) -> Transaction:
    """EndTxn under the first protocol."""
    old.check_producer(producer)
    if old.state is State.ONGOING:
        return replace(old, state=_prepared(commit), updated_at=now)
    if old.state is not _completed(commit):
        raise ApiError(ErrorCode.INVALID_TXN_STATE)
    return old


def end_and_raise_epoch(
    old: Transaction, producer: tuple[int, int], commit: bool, now: int, new_id: NewId
) -> Transaction:
    """EndTxn under the second protocol."""
    if producer == old.previous and old.state in (State.COMPLETE_COMMIT, State.COMPLETE_ABORT):
        if old.state is not _completed(commit):
            raise ApiError(ErrorCode.INVALID_TXN_STATE)
        return old
    old.check_producer(producer)
    # A client may abort without knowing whether any of its writes arrived.
    if commit and old.state is not State.ONGOING:
        raise ApiError(ErrorCode.INVALID_TXN_STATE)
    return end_with_new_epoch(old, commit, now, new_id)


def end_with_new_epoch(old: Transaction, commit: bool, now: int, new_id: NewId) -> Transaction:
    """The markers carry the new epoch, so the partitions refuse whatever comes late."""
    return replace(
        old,
        state=_prepared(commit),
        epoch=old.epoch + 1,
        previous=old.producer,
        next_producer_id=new_id() if old.epoch >= LAST_EPOCH else NONE,
        started_at=old.started_at if old.state is State.ONGOING else now,
        updated_at=now,
    )


def complete(old: Transaction, now: int) -> Transaction:
    """Every partition has its marker."""
    state = _completed(old.state is State.PREPARE_COMMIT)
    return Transaction(*old.successor, old.timeout_ms, now, state, (), old.started_at, old.previous)


def _prepared(commit: bool) -> State:
    return State.PREPARE_COMMIT if commit else State.PREPARE_ABORT


def _completed(commit: bool) -> State:
    return State.COMPLETE_COMMIT if commit else State.COMPLETE_ABORT
