"""A partition's committed records as they were written, and what a reader must see of them."""

from collections.abc import Iterable

from floodmark.protocol.batch import CONTROL, TRANSACTIONAL, Record, read_records, split_batches
from floodmark.protocol.markers import read_marker
from floodmark.protocol.messages.fetch import PartitionData
from floodmark.sim.history import Batch, Violation
from floodmark.storage.log import Log


class Contents:
    def __init__(self) -> None:
        self.visible: dict[int, Record] = {}
        """By offset: those outside transactions, and those of committed ones."""
        self.open: dict[int, list[Record]] = {}
        self._last_offsets: dict[bytes | None, int] = {}

    def add(self, log: Log, committed: Batch) -> None:
        found = log.read(committed.base_offset, committed.end_offset, 0, overshoot=True)
        assert found is not None
        [(header, batch)] = split_batches(found.read())
        if header.attributes & CONTROL:
            records = self.open.pop(header.producer_id, [])
            self._show(records if read_marker(header, batch).committed else [])
        elif header.attributes & TRANSACTIONAL:
            self.open.setdefault(header.producer_id, []).extend(read_records(header, batch))
        else:
            self._show(read_records(header, batch))

    def check_read(self, start: int, end: int, records: list[Record], *, compacted: bool) -> None:
        """A read_committed consumer got these records on its way from one offset to another."""
        for record in records:
            if self.visible.get(record.offset) != record:
                raise Violation("S10", f"a consumer got {record}, which is aborted or still open")
        if any(each[0].offset < end for each in self.open.values()):
            raise Violation("S10", f"a consumer got to {end}, past a transaction that is open")
        delivered = {record.offset for record in records}
        for offset in range(start, end):
            if (missed := self.visible.get(offset)) is not None and offset not in delivered:
                obsolete = missed.value is None or self._last_offsets[missed.key] > offset
                if not (compacted and obsolete):
                    raise Violation("S13" if compacted else "S10", f"a consumer missed {missed}")

    def last_values(self) -> dict[bytes | None, bytes]:
        return last_values(self.visible[offset] for offset in sorted(self.visible))

    def _show(self, records: Iterable[Record]) -> None:
        for record in records:
            self.visible[record.offset] = record
            self._last_offsets[record.key] = max(
                record.offset, self._last_offsets.get(record.key, 0)
            )


def last_values(records: Iterable[Record]) -> dict[bytes | None, bytes]:
    values = {record.key: record.value for record in records}
    return {key: value for key, value in values.items() if value is not None}


def committed_records(answer: PartitionData, offset: int) -> tuple[list[Record], int]:
    """Filter a reply as Kafka's clients do. Return the records, and where to go on."""
    assert isinstance(answer.records, memoryview)
    waiting, aborted = list(answer.aborted_transactions or ()), set()
    records: list[Record] = []
    position = offset
    for header, batch in split_batches(answer.records):
        while waiting and waiting[0].first_offset < header.end_offset:
            aborted.add(waiting.pop(0).producer_id)
        if header.attributes & CONTROL:
            if not read_marker(header, batch).committed:
                aborted.discard(header.producer_id)
        elif not (header.attributes & TRANSACTIONAL and header.producer_id in aborted):
            records += [each for each in read_records(header, batch) if each.offset >= offset]
        position = header.end_offset
    return records, position
