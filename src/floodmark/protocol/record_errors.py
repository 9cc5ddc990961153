"""Names the records for which a batch is refused, so that a client need not blame them all."""

from collections.abc import Iterable, Iterator
from itertools import islice

from floodmark.protocol.batch import Record
from floodmark.protocol.errors import ApiError, ErrorCode

NO_TIMESTAMP = -1
MAX_LISTED = 10_000


class BadRecords(ApiError):
    def __init__(self, records: Iterable[Record], times: range | None, needs_keys: bool) -> None:
        """`times` are the timestamps that the topic accepts, unless it sets its own."""
        found = list(islice(_faults(records, times, needs_keys), MAX_LISTED))
        codes = {code for _, code, _ in found}
        code = (
            ErrorCode.INVALID_TIMESTAMP
            if ErrorCode.INVALID_TIMESTAMP in codes
            else ErrorCode.INVALID_RECORD
        )
        super().__init__(code, next((text for _, each, text in found if each == code), None))
        self.by_index = {index: text for index, _, text in found}


def _faults(
    records: Iterable[Record], times: range | None, needs_keys: bool
) -> Iterator[tuple[int, ErrorCode, str]]:
    for index, record in enumerate(records):
        if needs_keys and record.key is None:
            yield (
                index,
                ErrorCode.INVALID_RECORD,
                f"Record {index} has no key, and the topic is compacted.",
            )
        elif (
            times is not None and record.timestamp not in times and record.timestamp != NO_TIMESTAMP
        ):
            accepted = f"the accepted range, {times.start} to {times.stop - 1}"
            yield (
                index,
                ErrorCode.INVALID_TIMESTAMP,
                f"Timestamp {record.timestamp} is outside {accepted}.",
            )
