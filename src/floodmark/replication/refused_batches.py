"""Keeps a producer's batches in order when one of them was refused with a retriable error.

The next batch, which was already on its way, must fail as the earlier one did.
OUT_OF_ORDER_SEQUENCE_NUMBER would make librdkafka raise its epoch and resend, as new, batches that
other partitions may already hold. And a log takes any sequence from a producer that it does not
know, after which the earlier batch could never pass.
"""

from typing import NamedTuple, TypeAlias

from floodmark.protocol.batch import HEADER_BYTES, Header, read_header
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.storage.producers import SEQUENCE_MASK, ProducerStates

MAX_REMEMBERED = 10_000
RETRIABLE_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.KAFKA_STORAGE_ERROR,
)

TopicPartition: TypeAlias = tuple[str | bytes, int]
"""A partition as a request names it. It need not exist here yet."""


class _Refused(NamedTuple):
    error: ErrorCode
    producer_epoch: int
    next_sequence: int


class RefusedBatches:
    def __init__(self) -> None:
        self.refused: dict[tuple[TopicPartition, int], _Refused] = {}

    def remember(
        self, error: ErrorCode, topic_partition: TopicPartition, batch: memoryview
    ) -> None:
        if error in RETRIABLE_ERRORS and len(batch) >= HEADER_BYTES:
            header, refused = read_header(batch), self.refused
            if header.producer_id >= 0:
                following = (header.base_sequence + header.count) & SEQUENCE_MASK
                refused[topic_partition, header.producer_id] = _Refused(
                    error, header.producer_epoch, following
                )
                if len(refused) > MAX_REMEMBERED:
                    del refused[next(iter(refused))]

    def check(
        self, topic_partition: TopicPartition, header: Header, producers: ProducerStates
    ) -> None:
        refused = self.refused.pop((topic_partition, header.producer_id), None)
        position = (header.producer_epoch, header.base_sequence)
        # The earlier batch may have reached this log since, through another leader.
        if refused and refused[1:] == position != producers.next_due(header.producer_id):
            raise ApiError(refused.error)
