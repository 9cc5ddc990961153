"""Decides, batch by batch and in order, what a round of compaction keeps."""

from collections import defaultdict, deque
from collections.abc import Iterable
from hashlib import blake2b

from floodmark.protocol.batch import CONTROL, TRANSACTIONAL, Header, Record
from floodmark.storage.aborted import Aborted
from floodmark.storage.producers import NONE, ProducerStates

DIGEST_BYTES = 16


def fingerprint(key: bytes) -> bytes:
    return key if len(key) < DIGEST_BYTES else blake2b(key, digest_size=DIGEST_BYTES).digest()


class Aborts:
    """Must be asked about batches in the order of the log."""

    def __init__(self, aborted: Iterable[Aborted]) -> None:
        self._by_producer: dict[int, deque[Aborted]] = defaultdict(deque)
        for each in aborted:
            self._by_producer[each.producer_id].append(each)

    def cover(self, header: Header) -> bool:
        if not header.attributes & TRANSACTIONAL:
            return False
        aborted = self._by_producer[header.producer_id]
        while aborted and aborted[0].marker_offset < header.base_offset:
            aborted.popleft()
        return bool(aborted) and aborted[0].first_offset <= header.base_offset


class RecordFilter:
    def __init__(
        self, last_offsets: dict[bytes, int], horizon: int, producers: ProducerStates
    ) -> None:
        """Tombstones and markers below `horizon` have been there long enough."""
        self.first_waiting: int | None = None
        self.dropped_deletions = 0
        """The tombstones and markers whose time had come."""
        self._last_offsets = last_offsets
        self._horizon = horizon
        self._producers = producers
        self._awaiting_marker: set[int] = set()

    def await_markers(self, state: ProducerStates) -> None:
        """Recovery may start from this state, and must then meet the end of what it has open."""
        self._awaiting_marker.update(
            key for key, each in state.producers.items() if each.transaction_offset != NONE
        )

    def keeps_record(self, record: Record) -> bool:
        if record.key is None or self._last_offsets.get(fingerprint(record.key), 0) > record.offset:
            return False
        return record.value is not None or self._must_wait(record.offset)

    def keeps_batch(self, header: Header, has_records: bool) -> bool:
        """A replica that copies the result must learn the same of every producer from it."""
        producer = self._producers.producers.get(header.producer_id)
        if header.attributes & CONTROL:
            if header.producer_id in self._awaiting_marker:
                self._awaiting_marker.remove(header.producer_id)
                return True
            is_last = producer is not None and producer.marker_offset == header.base_offset
            return is_last or self._must_wait(header.base_offset)
        in_window = producer and any(
            each.base_offset == header.base_offset for each in producer.batches
        )
        if (has_records or in_window) and header.attributes & TRANSACTIONAL:
            self._awaiting_marker.add(header.producer_id)
        return has_records or bool(in_window)

    def _must_wait(self, offset: int) -> bool:
        if offset >= self._horizon and self.first_waiting is None:
            self.first_waiting = offset
        self.dropped_deletions += offset < self._horizon
        return offset >= self._horizon
