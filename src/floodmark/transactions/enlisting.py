"""X4: a leader takes a transaction's first write only if the coordinator will send it a marker.

Otherwise a write that came late would open a transaction that nobody ends, and the stable offset
would stand still for ever.
"""

from collections.abc import Sequence

from floodmark.coordination.shards import partition_for
from floodmark.metadata.image import Image
from floodmark.metadata.names import TRANSACTIONS_TOPIC
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica

TIMEOUT = 10.0
ATTEMPTS = 3


async def enlist(
    peers: Peers,
    image: Image,
    name: str,
    producer: tuple[int, int],
    replicas: Sequence[Replica],
    *,
    verify_only: bool,
) -> dict[Replica, ErrorCode]:
    """Return each replica's error code. The caller must append without awaiting anything first."""
    unavailable = dict.fromkeys(replicas, ErrorCode.COORDINATOR_NOT_AVAILABLE)
    request = private.EnlistRequest(
        transactional_id=name,
        producer_id=producer[0],
        producer_epoch=producer[1],
        verify_only=verify_only,
        topics=[each.topic_name for each in replicas],
        partitions=[each.key[1] for each in replicas],
    )

    def last_markers() -> list[tuple[int, int, int]]:
        found = [(each, each.log.producers.producers.get(producer[0])) for each in replicas]
        return [
            (
                each.partition.leader_epoch,
                *((known.marker_offset, known.coordinator_epoch) if known else (-1, -1)),
            )
            for each, known in found
        ]

    for _ in range(ATTEMPTS):
        before, key = last_markers(), partition_for(image, TRANSACTIONS_TOPIC, name)
        response = await peers.ask_leader(key, private.ENLIST, request, TIMEOUT) if key else None
        if response is None or any(response.coordinator_epoch < each[2] for each in before):
            break
        # A marker that came meanwhile may have ended the very transaction that was confirmed.
        if last_markers() == before:
            return dict(zip(replicas, map(ErrorCode, response.error_codes), strict=True))
    return unavailable


def as_write_error(error: ErrorCode, retry_with: ErrorCode, *, knows_abortable: bool) -> ErrorCode:
    """Put a coordinator's error in the terms that a writer of this version understands."""
    if error == ErrorCode.PRODUCER_FENCED:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    if error == ErrorCode.TRANSACTION_ABORTABLE and not knows_abortable:
        return ErrorCode.INVALID_TXN_STATE
    final = (
        ErrorCode.NONE,
        ErrorCode.TRANSACTION_ABORTABLE,
        ErrorCode.INVALID_PRODUCER_ID_MAPPING,
        ErrorCode.INVALID_REQUEST,
    )
    return error if error in final else retry_with
