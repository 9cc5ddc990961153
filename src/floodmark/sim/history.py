"""What the checker remembers: each log as its files show it, and all that was ever committed."""

from bisect import bisect_right
from typing import NamedTuple

from floodmark.protocol.batch import Header
from floodmark.storage.log import Log


class Violation(AssertionError):
    def __init__(self, invariant: str, detail: str) -> None:
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


class Batch(NamedTuple):
    base_offset: int
    end_offset: int
    leader_epoch: int
    checksum: int
    sequence: tuple[int, int, int]
    """Producer id, producer epoch and first sequence number."""
    thinned: bool
    """Compaction has taken records from it, so only its offsets and epoch can be compared."""

    @classmethod
    def of(cls, header: Header) -> "Batch":
        sequence = (header.producer_id, header.producer_epoch, header.base_sequence)
        return cls(
            header.base_offset,
            header.end_offset,
            header.leader_epoch,
            header.checksum,
            sequence,
            header.is_thinned,
        )


class LogCopy:
    """The batches in a log's files. It stays as it was when the process died."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.batches: list[Batch] = []
        self.start_offset = self.end_offset = self.verified_offset = 0
        self._truncations = -1

    def refresh(self) -> list[Batch]:
        """Return the batches that were not there before."""
        log = self.log
        if self._truncations != log.truncations or self.end_offset < log.start_offset:
            self._truncations, self.batches = log.truncations, []
            self.end_offset = self.verified_offset = log.start_offset
        self.start_offset, new = log.start_offset, list[Batch]()
        if self.end_offset < log.end_offset:
            new = list(map(Batch.of, log.headers_from(self.end_offset)))
        for before, batch in zip([*self.batches[-1:], *new], new[not self.batches :], strict=False):
            if batch.base_offset != before.end_offset or batch.leader_epoch < before.leader_epoch:
                raise Violation("S3", f"{log.directory} has {batch} after {before}")
        self.batches += new
        self.end_offset = log.end_offset
        return new

    def between(self, start: int, end: int) -> list[Batch]:
        """Return the batches that end after `start`, and at or before `end`."""
        first, last = (
            bisect_right(self.batches, each, key=lambda batch: batch[1]) for each in (start, end)
        )
        return self.batches[first:last]


class Committed:
    """The longest prefix that any leader's high watermark has passed."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.end_offset = 0
        self.sequences: dict[tuple[int, int, int], Batch] = {}

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.end_offset = batch.end_offset

    def holding(self, offset: int) -> Batch | None:
        number = bisect_right(self.batches, offset, key=lambda batch: batch.end_offset)
        return self.batches[number] if number < len(self.batches) else None

    def includes(self, batch: Batch) -> bool:
        if not batch.thinned:
            return self.holding(batch.base_offset) == batch
        ends = (self.holding(batch.base_offset), self.holding(batch.end_offset - 1))
        return all(each and each.leader_epoch == batch.leader_epoch for each in ends)

    def is_held_by(self, copy: LogCopy | None) -> bool:
        # S3 makes equal last batches imply equal logs.
        if not self.batches:
            return True
        if copy is None:
            return False
        last = copy.between(self.end_offset - 1, self.end_offset)
        return copy.start_offset >= self.end_offset or any(
            each.end_offset == self.end_offset and self.includes(each) for each in last
        )
