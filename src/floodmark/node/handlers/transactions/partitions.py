"""AddPartitionsToTxn, AddOffsetsToTxn, and the request by which leaders do the same."""

from collections.abc import Sequence

from floodmark.coordination.shards import partition_for
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.auto_creation import create_missing
from floodmark.node.handlers.transactions.lifecycle import for_version, shard_of
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.add_offsets_to_txn import (
    AddOffsetsToTxnRequest,
    AddOffsetsToTxnResponse,
)
from floodmark.protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult,
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTopicResult,
)
from floodmark.runtime.marks import Mark
from floodmark.transactions import state
from floodmark.transactions.coordinator import known
from floodmark.transactions.state import Transaction

FIRST_BATCHED_VERSION = 4


async def _add(
    context: Context,
    name: str,
    producer: tuple[int, int],
    places: Sequence[tuple[str, int]],
    verify_only: bool,
) -> private.EnlistResponse:
    def exists(topic_name: str, index: int) -> bool:
        topic = context.image.topics_by_name.get(topic_name)
        return topic is not None and 0 <= index < len(topic.partitions)

    def decide(found: Transaction | None, now: int) -> Transaction:
        known(found).check_producer(producer)
        return known(found) if verify_only else state.add_partitions(known(found), places, now)

    if not all(exists(*place) for place in places):
        unknown, others = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.OPERATION_NOT_ATTEMPTED
        return private.EnlistResponse(
            error_codes=[others if exists(*each) else unknown for each in places]
        )
    try:
        shard = await shard_of(context, name)
        included = set((await shard.change(name, decide)).partitions)
    except Refusal as refusal:
        return private.EnlistResponse(
            coordinator_epoch=2**31 - 1, error_codes=[refusal.code] * len(places)
        )
    if not included.issuperset(places):
        Mark.X4_WRITE_OUTSIDE_A_TRANSACTION.reach()
    errors = [
        ErrorCode.NONE if each in included else ErrorCode.TRANSACTION_ABORTABLE for each in places
    ]
    return private.EnlistResponse(coordinator_epoch=shard.epoch, error_codes=errors)


async def enlist(
    context: Context, request: private.EnlistRequest, _: Exchange
) -> private.EnlistResponse:
    places = list(zip(request.topics, request.partitions, strict=False))
    producer = request.producer_id, request.producer_epoch
    return await _add(context, request.transactional_id, producer, places, request.verify_only)


async def add_partitions(
    context: Context, request: AddPartitionsToTxnRequest, exchange: Exchange
) -> AddPartitionsToTxnResponse:
    async def one(
        name: str,
        producer: tuple[int, int],
        topics: Sequence[AddPartitionsToTxnTopic],
        verify_only: bool,
    ) -> list[AddPartitionsToTxnTopicResult]:
        places = [(topic.name, index) for topic in topics for index in topic.partitions]
        errors = iter((await _add(context, name, producer, places, verify_only)).error_codes)
        return [
            AddPartitionsToTxnTopicResult(
                name=topic.name,
                results_by_partition=[
                    AddPartitionsToTxnPartitionResult(
                        partition_index=index,
                        partition_error_code=for_version(ErrorCode(next(errors)), exchange.version),
                    )
                    for index in topic.partitions
                ],
            )
            for topic in topics
        ]

    if exchange.version < FIRST_BATCHED_VERSION:
        producer = request.v3and_below_producer_id, request.v3and_below_producer_epoch
        results = await one(
            request.v3and_below_transactional_id, producer, request.v3and_below_topics, False
        )
        return AddPartitionsToTxnResponse(results_by_topic_v3and_below=results)
    return AddPartitionsToTxnResponse(
        results_by_transaction=[
            AddPartitionsToTxnResult(
                transactional_id=each.transactional_id,
                topic_results=await one(
                    each.transactional_id,
                    (each.producer_id, each.producer_epoch),
                    each.topics,
                    each.verify_only,
                ),
            )
            for each in request.transactions
        ]
    )


async def add_offsets(
    context: Context, request: AddOffsetsToTxnRequest, exchange: Exchange
) -> AddOffsetsToTxnResponse:
    await create_missing(context, [OFFSETS_TOPIC])
    if (key := partition_for(context.image, OFFSETS_TOPIC, request.group_id)) is None:
        return AddOffsetsToTxnResponse(error_code=ErrorCode.COORDINATOR_NOT_AVAILABLE)
    producer = request.producer_id, request.producer_epoch
    added = await _add(
        context, request.transactional_id, producer, [(OFFSETS_TOPIC, key[1])], False
    )
    return AddOffsetsToTxnResponse(
        error_code=for_version(ErrorCode(added.error_codes[0]), exchange.version)
    )
