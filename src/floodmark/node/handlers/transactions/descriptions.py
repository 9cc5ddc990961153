"""DescribeProducers, DescribeTransactions and ListTransactions."""

from itertools import groupby

from floodmark.coordination.patterns import whole_matcher
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.metadata import name_error
from floodmark.node.handlers.repeats import few_repeats
from floodmark.node.handlers.transactions.lifecycle import shard_of
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages import describe_producers, describe_transactions, list_transactions
from floodmark.storage.producers import SEQUENCE_MASK
from floodmark.transactions.state import State

STATE_NAMES = {*State, "Dead", "PrepareEpochFence"}
"""Kafka has two more, which are valid in a filter."""


async def producers(
    context: Context, request: describe_producers.DescribeProducersRequest, _: Exchange
) -> describe_producers.DescribeProducersResponse:
    def one(name: str, index: int) -> describe_producers.PartitionResponse:
        replica = name_error(name) or context.replicas.find(name, b"", index)
        if isinstance(replica, ErrorCode):
            return describe_producers.PartitionResponse(partition_index=index, error_code=replica)
        states = [
            describe_producers.ProducerState(
                producer_id=producer_id,
                producer_epoch=each.epoch,
                last_sequence=(each.next_sequence - 1) & SEQUENCE_MASK if each.batches else -1,
                last_timestamp=each.batches[-1].max_timestamp
                if each.last_offset != each.marker_offset
                else each.last_seen,
                coordinator_epoch=each.coordinator_epoch,
                current_txn_start_offset=each.transaction_offset,
            )
            for producer_id, each in replica.log.producers.producers.items()
        ]
        return describe_producers.PartitionResponse(partition_index=index, active_producers=states)

    return describe_producers.DescribeProducersResponse(
        topics=[
            describe_producers.TopicResponse(
                name=topic.name,
                partitions=[
                    one(topic.name, index) for index in few_repeats(topic.partition_indexes)
                ],
            )
            for topic in few_repeats(request.topics, lambda each: each.name)
        ]
    )


async def describe(
    context: Context, request: describe_transactions.DescribeTransactionsRequest, _: Exchange
) -> describe_transactions.DescribeTransactionsResponse:
    async def one(name: str) -> describe_transactions.TransactionState:
        try:
            if (found := (await shard_of(context, name)).transactions.get(name)) is None:
                raise Refusal(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        except Refusal as refusal:
            return describe_transactions.TransactionState(
                transactional_id=name, error_code=refusal.code
            )
        return describe_transactions.TransactionState(
            transactional_id=name,
            transaction_state=found.state,
            transaction_timeout_ms=found.timeout_ms,
            transaction_start_time_ms=found.started_at,
            producer_id=found.producer_id,
            producer_epoch=found.epoch,
            topics=[
                describe_transactions.TopicData(
                    topic=topic, partitions=[index for _, index in places]
                )
                for topic, places in groupby(found.partitions, lambda place: place[0])
            ],
        )

    states = [await one(each) for each in few_repeats(request.transactional_ids)]
    return describe_transactions.DescribeTransactionsResponse(transaction_states=states)


async def list_all(
    context: Context, request: list_transactions.ListTransactionsRequest, _: Exchange
) -> list_transactions.ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    begun_before = context.world.clock.wall_milliseconds() - request.duration_filter
    try:
        matches = (
            whole_matcher(request.transactional_id_pattern)
            if request.transactional_id_pattern
            else bool
        )
        shards = await context.transactions.all()
    except Refusal as refusal:
        moved = refusal.code == ErrorCode.NOT_COORDINATOR
        return list_transactions.ListTransactionsResponse(
            error_code=ErrorCode.COORDINATOR_LOAD_IN_PROGRESS if moved else refusal.code
        )
    return list_transactions.ListTransactionsResponse(
        unknown_state_filters=sorted(states - STATE_NAMES),
        transaction_states=[
            list_transactions.TransactionState(
                transactional_id=name, producer_id=each.producer_id, transaction_state=each.state
            )
            for shard in shards
            for name, each in shard.transactions.items()
            if (not states or each.state in states)
            and (not producer_ids or each.producer_id in producer_ids)
            and (request.duration_filter < 0 or each.started_at < begun_before)
            and matches(name)
        ],
    )
