"""A few of a topic's records, from both ends of some partitions, to see what kind they are."""

from functools import partial
from itertools import islice

from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError
from floodmark.client.fetching import ConsumerRecord, fetch_batches, records_in
from floodmark.client.offsets import offsets
from floodmark.client.retries import with_retries
from floodmark.protocol.batch import CONTROL
from floodmark.protocol.errors import ErrorCode

TIMEOUT = 30.0
MAX_PARTITIONS = 8
RECORDS_OF_A_BATCH = 20
MAX_MARKERS_IN_A_ROW = 4


async def sample_records(connections: Connections, topic: str) -> list[ConsumerRecord]:
    spans = await offsets(connections, topic, None, TIMEOUT)
    found = []
    for index, span in islice((each for each in enumerate(spans) if each[1]), MAX_PARTITIONS):
        for end in (span, span[::-1]):
            found += await _first_records(connections, topic, index, end[:MAX_MARKERS_IN_A_ROW])
    return found


async def _first_records(
    connections: Connections, topic: str, index: int, tries: range
) -> list[ConsumerRecord]:
    for offset in tries:
        try:
            fetch = partial(fetch_batches, connections, topic, index, offset, 1)
            header, batch = (await with_retries(fetch, TIMEOUT))[0]
        except BrokerError as error:
            # Retention may have come in between. Whoever reads the records reports all else.
            if error.code not in (ErrorCode.OFFSET_OUT_OF_RANGE, ErrorCode.CORRUPT_MESSAGE):
                raise
            break
        if header.count and not header.attributes & CONTROL:
            return list(islice(records_in(index, header, batch), RECORDS_OF_A_BATCH))
    return []
