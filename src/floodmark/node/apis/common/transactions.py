"""The way from a request to its transaction, and adding partitions to one."""

from collections.abc import Sequence
from typing import Any

from floodmark.coordination.shards import MAX_ID_BYTES
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol import private
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.runtime.marks import Mark
from floodmark.transactions import state
from floodmark.transactions.coordinator import TransactionShard, known
from floodmark.transactions.state import Transaction

FIRST_VERSION_WITH_FENCED = 2


def may_use_transactional_id(rights: Rights, request: Any) -> ErrorCode:
    return rights.transaction(Operation.WRITE, request.transactional_id)


async def shard_of(broker: BrokerContext, name: str) -> TransactionShard:
    if not name or len(name.encode()) > MAX_ID_BYTES:
        raise ApiError(ErrorCode.INVALID_REQUEST)
    return await broker.transactions.of(name)


def error_for_version(
    error: ErrorCode, version: int, first_with_fenced: int = FIRST_VERSION_WITH_FENCED
) -> ErrorCode:
    too_new = error == ErrorCode.PRODUCER_FENCED and version < first_with_fenced
    return ErrorCode.INVALID_PRODUCER_EPOCH if too_new else error


async def add_to_transaction(
    broker: BrokerContext,
    name: str,
    producer: tuple[int, int],
    topic_partitions: Sequence[tuple[str, int]],
    verify_only: bool,
) -> private.EnlistResponse:
    def exists(topic_name: str, index: int) -> bool:
        topic = broker.image.topics_by_name.get(topic_name)
        return topic is not None and 0 <= index < len(topic.partitions)

    def decide(found: Transaction | None, now: int) -> Transaction:
        known(found).check_producer(producer)
        return (
            known(found)
            if verify_only
            else state.add_partitions(known(found), topic_partitions, now)
        )

    if not all(exists(*topic_partition) for topic_partition in topic_partitions):
        unknown, others = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.OPERATION_NOT_ATTEMPTED
        return private.EnlistResponse(
            error_codes=[others if exists(*each) else unknown for each in topic_partitions]
        )
    try:
        shard = await shard_of(broker, name)
        included = set((await shard.change(name, decide)).partitions)
    except ApiError as api_error:
        return private.EnlistResponse(
            coordinator_epoch=2**31 - 1, error_codes=[api_error.code] * len(topic_partitions)
        )
    if not included.issuperset(topic_partitions):
        Mark.X4_WRITE_OUTSIDE_A_TRANSACTION.reach()
    errors = [
        ErrorCode.NONE if each in included else ErrorCode.TRANSACTION_ABORTABLE
        for each in topic_partitions
    ]
    return private.EnlistResponse(coordinator_epoch=shard.epoch, error_codes=errors)
