"""What a log remembers of each idempotent producer, to recognise retries and gaps."""

from msgspec import Struct

from floodmark.protocol.batch import Header
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.runtime.marks import Mark

WINDOW = 5
"""A client has at most this many batches in flight to a partition."""
SEQUENCE_MASK = 2**31 - 1


class StoredBatch(Struct, array_like=True, gc=False):
    base_sequence: int
    last_offset_delta: int
    base_offset: int
    max_timestamp: int


class Producer(Struct, array_like=True, gc=False):
    epoch: int
    last_seen: int
    """By the broker's clock: a backfill's old timestamps must not expire a live producer."""
    batches: list[StoredBatch]

    @property
    def next_sequence(self) -> int:
        last = self.batches[-1]
        return (last.base_sequence + last.last_offset_delta + 1) & SEQUENCE_MASK


class ProducerTable:
    def __init__(self, producers: dict[int, Producer] | None = None) -> None:
        self.producers = producers or {}

    def check(self, header: Header) -> StoredBatch | None:
        """P6: return the original of a retried batch, or None for one that is next in line."""
        producer = self.producers.get(header.producer_id)
        if producer is None:
            # Its earlier batches may have expired, or gone with an earlier topic of this name.
            return None
        if header.producer_epoch < producer.epoch:
            message = f"Producer epoch {header.producer_epoch} is older than {producer.epoch}."
            raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, message)
        expected = 0
        if header.producer_epoch == producer.epoch:
            for stored in producer.batches:
                if (
                    stored.base_sequence == header.base_sequence
                    and stored.last_offset_delta == header.last_offset_delta
                ):
                    Mark.P6_RETRY_RECOGNISED.reach()
                    return stored
            expected = producer.next_sequence
        if header.base_sequence != expected:
            message = f"Sequence {header.base_sequence} came where {expected} was due."
            raise Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
        return None

    def next_due(self, producer_id: int) -> tuple[int, int] | None:
        """Return the epoch and the sequence with which a known producer would go on."""
        producer = self.producers.get(producer_id)
        return None if producer is None else (producer.epoch, producer.next_sequence)

    def note(self, header: Header, now: int) -> None:
        if header.producer_id < 0:
            return
        stored = StoredBatch(
            header.base_sequence, header.last_offset_delta, header.base_offset, header.max_timestamp
        )
        producer = self.producers.get(header.producer_id)
        if producer is None or producer.epoch != header.producer_epoch:
            self.producers[header.producer_id] = Producer(header.producer_epoch, now, [stored])
            return
        producer.last_seen = now
        producer.batches.append(stored)
        if len(producer.batches) > WINDOW:
            del producer.batches[0]

    def below(self, offset: int) -> dict[int, Producer]:
        """Return what is left of the table without the batches from an offset on."""
        return {
            producer_id: Producer(producer.epoch, producer.last_seen, batches)
            for producer_id, producer in self.producers.items()
            if (batches := [each for each in producer.batches if each.base_offset < offset])
        }

    def reaches(self, offset: int) -> bool:
        return any(each.batches[-1].base_offset >= offset for each in self.producers.values())

    def expire(self, seen_before: int) -> None:
        self.producers = {
            producer_id: producer
            for producer_id, producer in self.producers.items()
            if producer.last_seen >= seen_before
        }
