"""What a Produce request does first if it is part of a transaction (X4)."""

from floodmark.network.request_context import RequestContext
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.batch import HEADER_BYTES, TRANSACTIONAL, Header, read_header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.produce import ProduceRequest
from floodmark.replication.replica import Replica
from floodmark.transactions.enlisting import as_write_error, enlist

FIRST_VERSION_THAT_ABORTS = 11
FIRST_VERSION_THAT_ADDS = 12
FIRST_VERSION_BY_ID = 13

Verifications = dict[tuple[Replica, int, int], ErrorCode]
"""By replica, producer id and epoch."""


async def enlist_new_partitions(
    broker: BrokerContext, request: ProduceRequest, context: RequestContext
) -> Verifications:
    version, producer, newcomers = context.version, None, dict[Replica, None]()
    for topic in request.topic_data:
        name = None if version >= FIRST_VERSION_BY_ID else topic.name
        for data in topic.partition_data:
            replica, batch = broker.replicas.find(name, topic.topic_id, data.index), data.records
            if (
                not isinstance(batch, memoryview)
                or len(batch) < HEADER_BYTES
                or isinstance(replica, ErrorCode)
            ):
                continue
            header = read_header(batch)
            if replica.takes_writes and _opens_a_transaction(replica, header):
                producer = producer or (header.producer_id, header.producer_epoch)
                newcomers[replica] = None
    if producer is None:
        return {}

    context.exclusive = True
    for topic in request.topic_data:
        for data in topic.partition_data:
            if isinstance(data.records, memoryview):
                data.records = memoryview(bytearray(data.records))
    verifications = await enlist(
        broker.peers,
        broker.image,
        request.transactional_id or "",
        producer,
        list(newcomers),
        verify_only=version < FIRST_VERSION_THAT_ADDS,
    )
    knows_abortable = version >= FIRST_VERSION_THAT_ABORTS
    return {
        (replica, *producer): as_write_error(
            error, ErrorCode.NOT_ENOUGH_REPLICAS, knows_abortable=knows_abortable
        )
        for replica, error in verifications.items()
    }


def check_enlisted(
    replica: Replica, header: Header, request: ProduceRequest, verifications: Verifications
) -> None:
    if request.transactional_id is None:
        raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    if not _opens_a_transaction(replica, header):
        return
    # Without an answer, the partition changed while others were enlisted: a retry will get one.
    error = verifications.get(
        (replica, header.producer_id, header.producer_epoch), ErrorCode.NOT_ENOUGH_REPLICAS
    )
    if error:
        retriable = error == ErrorCode.NOT_ENOUGH_REPLICAS
        reason = "could not be asked" if retriable else "does not have this partition in it"
        raise ApiError(error, f"The transaction's coordinator {reason}.")


def _opens_a_transaction(replica: Replica, header: Header) -> bool:
    is_transactional = bool(header.attributes & TRANSACTIONAL)
    return is_transactional and not replica.log.producers.in_transaction(
        header.producer_id, header.producer_epoch
    )
