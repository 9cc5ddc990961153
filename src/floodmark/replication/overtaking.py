"""Keeps a batch from overtaking the one before it, which was refused for coming just too early.

The later batch must fail as the earlier one did. OUT_OF_ORDER_SEQUENCE_NUMBER would make librdkafka
raise its epoch and resend, as new, batches that other partitions may already hold. And a log takes
any sequence from a producer that it does not know, after which the earlier batch could never pass.
"""

from typing import NamedTuple, TypeAlias

from floodmark.protocol.batch import HEADER_BYTES, Header, read_header
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.storage.producers import SEQUENCE_MASK, ProducerTable

MOST_REMEMBERED = 10_000
PASSING_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.NOT_ENOUGH_REPLICAS,
)

Place: TypeAlias = tuple[str | bytes, int]
"""A partition as a request names it. It need not exist here yet."""


class _Refused(NamedTuple):
    error: ErrorCode
    producer_epoch: int
    next_sequence: int


class EarlyBatches:
    def __init__(self) -> None:
        self.refused: dict[tuple[Place, int], _Refused] = {}

    def remember(self, error: ErrorCode, place: Place, batch: memoryview) -> None:
        if error in PASSING_ERRORS and len(batch) >= HEADER_BYTES:
            header, refused = read_header(batch), self.refused
            if header.producer_id >= 0:
                following = (header.base_sequence + header.count) & SEQUENCE_MASK
                refused[place, header.producer_id] = _Refused(
                    error, header.producer_epoch, following
                )
                if len(refused) > MOST_REMEMBERED:
                    del refused[next(iter(refused))]

    def check(self, place: Place, header: Header, producers: ProducerTable) -> None:
        refused = self.refused.pop((place, header.producer_id), None)
        position = (header.producer_epoch, header.base_sequence)
        # The earlier batch may have reached this log since, through another leader.
        if refused and refused[1:] == position != producers.next_due(header.producer_id):
            raise Refusal(refused.error)
