"""What a log remembers of each producer: its last batches, and its open transaction."""

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from floodmark.protocol.batch import TRANSACTIONAL, Header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker
from floodmark.runtime.marks import Mark

WINDOW = 5
"""A client has at most this many batches in flight to a partition."""
SEQUENCE_MASK = 2**31 - 1
NONE = -1
PRODUCERS_PER_SLICE = 1000


class StoredBatch(Struct, array_like=True, gc=False):
    base_sequence: int
    last_offset_delta: int
    base_offset: int
    max_timestamp: int


class ProducerState(Struct, array_like=True, gc=False):
    epoch: int
    last_seen: int
    """By the broker's clock: a backfill's old timestamps must not expire a live producer."""
    batches: list[StoredBatch]
    transaction_offset: int = NONE
    """Where its open transaction began."""
    marker_offset: int = NONE
    coordinator_epoch: int = NONE
    marker_serial: int = NONE
    """Of the last marker that this replica wrote as the leader. It is not in the log."""

    @property
    def next_sequence(self) -> int:
        if not self.batches:
            return 0
        last = self.batches[-1]
        return (last.base_sequence + last.last_offset_delta + 1) & SEQUENCE_MASK

    @property
    def last_offset(self) -> int:
        return max(self.marker_offset, self.batches[-1].base_offset if self.batches else NONE)


class ProducerStates:
    def __init__(self, producers: dict[int, ProducerState] | None = None) -> None:
        self.producers = producers or {}
        begun = [
            (each.transaction_offset, key)
            for key, each in self.producers.items()
            if each.transaction_offset != NONE
        ]
        self._open = {key: offset for offset, key in sorted(begun)}
        """First offsets by producer, oldest first."""
        self.ending: deque[tuple[int, int]] = deque()
        """The marker's and the first offset of transactions whose marker may not be committed."""

    def check_epoch(self, producer_id: int, epoch: int) -> ProducerState | None:
        producer = self.producers.get(producer_id)
        if producer is not None and epoch < producer.epoch:
            message = f"Producer epoch {epoch} is older than {producer.epoch}."
            raise ApiError(ErrorCode.INVALID_PRODUCER_EPOCH, message)
        return producer

    def check(self, header: Header) -> StoredBatch | None:
        """P6: return the original of a retried batch, or None for one that is next in line."""
        producer = self.check_epoch(header.producer_id, header.producer_epoch)
        if producer is None:
            # Its earlier batches may have expired, or gone with an earlier topic of this name.
            return None
        expected = 0
        if header.producer_epoch == producer.epoch:
            expected = producer.next_sequence
            for stored in producer.batches if header.base_sequence != expected else ():
                if (
                    stored.base_sequence == header.base_sequence
                    and stored.last_offset_delta == header.last_offset_delta
                ):
                    Mark.P6_RETRY_RECOGNISED.reach()
                    return stored
        if header.base_sequence != expected:
            message = f"Sequence {header.base_sequence} came where {expected} was due."
            raise ApiError(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
        if producer.transaction_offset != NONE and not header.attributes & TRANSACTIONAL:
            message = "The producer has a transaction open, and the batch is not part of it."
            raise ApiError(ErrorCode.INVALID_TXN_STATE, message)
        return None

    def next_due(self, producer_id: int) -> tuple[int, int] | None:
        """Return the epoch and the sequence with which a known producer would go on."""
        producer = self.producers.get(producer_id)
        return None if producer is None else (producer.epoch, producer.next_sequence)

    def in_transaction(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self._open and self.producers[producer_id].epoch == epoch

    def note(self, header: Header, now: int) -> None:
        if header.producer_id < 0:
            return
        producer = self._seen(header.producer_id, header.producer_epoch, now)
        producer.batches.append(
            StoredBatch(
                header.base_sequence,
                header.last_offset_delta,
                header.base_offset,
                header.max_timestamp,
            )
        )
        if len(producer.batches) > WINDOW:
            del producer.batches[0]
        if header.attributes & TRANSACTIONAL and producer.transaction_offset == NONE:
            producer.transaction_offset = self._open[header.producer_id] = header.base_offset

    def note_marker(self, marker: Marker, offset: int, now: int) -> int | None:
        """Return where the transaction that it ends began, if this log has any of it."""
        producer = self._seen(marker.producer_id, marker.producer_epoch, now)
        producer.transaction_offset, producer.marker_offset = NONE, offset
        producer.coordinator_epoch = marker.coordinator_epoch
        if (first := self._open.pop(marker.producer_id, None)) is not None:
            self.ending.append((offset, first))
        return first

    def followed_by(self, later: "ProducerStates") -> "ProducerStates":
        """Join these with a later part that has every open transaction, across unknown batches."""
        others = {key: each for key, each in self.producers.items() if key not in self._open}
        return ProducerStates(others | later.producers)

    def with_open_transactions(self) -> dict[int, ProducerState]:
        return {key: self.producers[key] for key in self._open}

    def first_open(self, otherwise: int) -> int:
        return next(iter(self._open.values())) if self._open else otherwise

    def stable_offset(self, high_watermark: int) -> int:
        """Return the offset below which every transaction has a committed outcome."""
        ending = self.ending
        while ending and ending[0][0] < high_watermark:
            ending.popleft()
        stable = min(self.first_open(high_watermark), high_watermark)
        return min(stable, *(first for _, first in ending)) if ending else stable

    def below(self, offset: int, producer_ids: Iterable[int]) -> dict[int, ProducerState]:
        """Return what is left of these producers without the batches from an offset on."""

        def kept(value: int) -> int:
            return value if value < offset else NONE

        cut = {
            producer_id: structs.replace(
                producer,
                batches=[each for each in producer.batches if each.base_offset < offset],
                transaction_offset=kept(producer.transaction_offset),
                marker_offset=kept(producer.marker_offset),
                marker_serial=producer.marker_serial if producer.marker_offset < offset else NONE,
            )
            for producer_id in producer_ids
            if (producer := self.producers.get(producer_id))
        }
        return {
            key: each
            for key, each in cut.items()
            if max(each.last_offset, each.transaction_offset) != NONE
        }

    def reaches(self, offset: int) -> bool:
        # Those that came last are the likeliest.
        return any(each.last_offset >= offset for each in reversed(self.producers.values()))

    def expire(self, seen_before: int, producer_ids: Iterable[int] | None = None) -> None:
        for key in list(self.producers) if producer_ids is None else producer_ids:
            producer = self.producers.get(key)
            if producer and producer.last_seen < seen_before and key not in self._open:
                del self.producers[key]

    def id_slices(self) -> Iterator[list[int]]:
        """Yield the producers' ids, as many at a time as can be dealt with in one loop turn."""
        ids = list(self.producers)
        for start in range(0, len(ids), PRODUCERS_PER_SLICE):
            yield ids[start : start + PRODUCERS_PER_SLICE]

    def _seen(self, producer_id: int, epoch: int, now: int) -> ProducerState:
        producer = self.producers.get(producer_id)
        if producer is None:
            producer = self.producers[producer_id] = ProducerState(epoch, now, [])
        elif producer.epoch != epoch:
            producer.epoch, producer.batches = epoch, []
        producer.last_seen = now
        return producer
