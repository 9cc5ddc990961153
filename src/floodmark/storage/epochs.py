"""Where each leader epoch begins in a log."""

from bisect import bisect_right
from collections.abc import Iterable
from math import inf

NO_EPOCH = -1


class EpochTable:
    """Holds only epochs that have batches, so it can always be rebuilt from the log.

    An epoch in which nothing was written would outlive truncations that remove no data. A leader
    therefore accounts for its own, still empty epoch itself.
    """

    def __init__(self, entries: Iterable[tuple[int, int]] = ()) -> None:
        self.entries = list(entries)
        """(epoch, first offset), both ascending."""

    @property
    def last_epoch(self) -> int:
        return self.entries[-1][0] if self.entries else NO_EPOCH

    def note(self, epoch: int, offset: int) -> None:
        if not self.entries or epoch > self.entries[-1][0]:
            self.entries.append((epoch, offset))

    def truncate(self, end_offset: int) -> None:
        while self.entries and self.entries[-1][1] >= end_offset:
            self.entries.pop()

    def forget_before(self, offset: int) -> None:
        """Keep the epoch of the record before an offset: a reader's log may end with that one."""
        covering = bisect_right(self.entries, offset - 1, key=lambda entry: entry[1])
        del self.entries[: max(covering - 1, 0)]

    def predates(self, epoch: int) -> bool:
        """Whether an epoch is older than all that this table still knows."""
        return epoch != NO_EPOCH and (not self.entries or epoch < self.entries[0][0])

    def lookup(self, epoch: int, end_offset: int) -> tuple[int, int]:
        """F4: return the largest epoch not above this one, and the offset at which it ends."""
        above = bisect_right(self.entries, epoch, key=lambda entry: entry[0])
        return (
            self.entries[above - 1][0] if above else epoch,
            self.entries[above][1] if above < len(self.entries) else end_offset,
        )

    def divergence(self, last_epoch: int, offset: int, end_offset: int) -> tuple[int, int] | None:
        """F5: return where a log that ends at `offset` in `last_epoch` must be cut, if it must."""
        if last_epoch == NO_EPOCH or (last_epoch == self.last_epoch and offset <= end_offset):
            return None
        epoch, end = self.lookup(last_epoch, end_offset)
        return (epoch, end) if epoch < last_epoch or end < offset else None

    def epoch_at(self, offset: int) -> int:
        above = bisect_right(self.entries, offset, key=lambda entry: entry[1])
        return self.entries[above - 1][0] if above else NO_EPOCH

    def span_at(self, offset: int) -> tuple[int, float]:
        """Return an offset's epoch, and the offset at which the next epoch begins."""
        above = bisect_right(self.entries, offset, key=lambda entry: entry[1])
        return self.epoch_at(offset), self.entries[above][1] if above < len(self.entries) else inf
