"""A transactional producer's requests to its coordinator, and finding open transactions.

The versions are those in which partitions are added explicitly. One process can then own a
transaction that others write in, and a late write from one of those cannot open a new one.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator
from floodmark.client.metadata import leader_address
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.network.client import Unreachable
from floodmark.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    describe_producers,
    end_txn,
    init_producer_id,
    list_transactions,
    txn_offset_commit,
)


class ProducerIdAndEpoch(NamedTuple):
    transactional_id: str
    id: int = -1
    epoch: int = -1


async def init_producer(
    coordinator: Coordinator, producer: ProducerIdAndEpoch, timeout_ms: int
) -> ProducerIdAndEpoch:
    """Wait for the last transaction to end. Without an id, abort it and fence whoever owns it."""
    request = init_producer_id.InitProducerIdRequest(
        transactional_id=producer.transactional_id,
        transaction_timeout_ms=timeout_ms,
        producer_id=producer.id,
        producer_epoch=producer.epoch,
    )
    reply = await coordinator.ask(
        init_producer_id.API, 4, request, lambda reply: [reply.error_code]
    )
    return ProducerIdAndEpoch(producer.transactional_id, reply.producer_id, reply.producer_epoch)


async def add_partitions(
    coordinator: Coordinator, producer: ProducerIdAndEpoch, topic: str, indexes: Sequence[int]
) -> None:
    added = add_partitions_to_txn.AddPartitionsToTxnTopic(name=topic, partitions=indexes)
    request = add_partitions_to_txn.AddPartitionsToTxnRequest(
        v3and_below_transactional_id=producer.transactional_id,
        v3and_below_producer_id=producer.id,
        v3and_below_producer_epoch=producer.epoch,
        v3and_below_topics=[added],
    )
    await coordinator.ask(
        add_partitions_to_txn.API,
        3,
        request,
        lambda reply: (
            each.partition_error_code
            for one in reply.results_by_topic_v3and_below
            for each in one.results_by_partition
        ),
    )


async def commit_metadata(
    coordinator: Coordinator,
    group: Coordinator,
    producer: ProducerIdAndEpoch,
    topic: str,
    metadata: str,
) -> None:
    """Store text in a group if the transaction commits. It has no offset, so it shows no lag."""
    adding = add_offsets_to_txn.AddOffsetsToTxnRequest(
        transactional_id=producer.transactional_id,
        producer_id=producer.id,
        producer_epoch=producer.epoch,
        group_id=group.key,
    )
    await coordinator.ask(add_offsets_to_txn.API, 3, adding, lambda reply: [reply.error_code])
    entry = txn_offset_commit.TxnOffsetCommitRequestPartition(
        committed_offset=-1, committed_metadata=metadata
    )
    request = txn_offset_commit.TxnOffsetCommitRequest(
        transactional_id=producer.transactional_id,
        group_id=group.key,
        producer_id=producer.id,
        producer_epoch=producer.epoch,
        topics=[txn_offset_commit.TxnOffsetCommitRequestTopic(name=topic, partitions=[entry])],
    )
    await group.ask(
        txn_offset_commit.API,
        3,
        request,
        lambda reply: (each.error_code for one in reply.topics for each in one.partitions),
    )


async def end(coordinator: Coordinator, producer: ProducerIdAndEpoch, *, commit: bool) -> None:
    request = end_txn.EndTxnRequest(
        transactional_id=producer.transactional_id,
        producer_id=producer.id,
        producer_epoch=producer.epoch,
        committed=commit,
    )
    await coordinator.ask(end_txn.API, 3, request, lambda reply: [reply.error_code])


async def oldest_open(connections: Connections, topic: str, index: int) -> str | None:
    """Return the transactional id that holds back a partition's readers, if it can be found."""
    with suppress(Unreachable):
        wanted = describe_producers.TopicRequest(name=topic, partition_indexes=[index])
        described = await connections.request_at(
            await leader_address(connections, topic, index),
            describe_producers.API,
            describe_producers.DescribeProducersRequest(topics=[wanted]),
            REQUEST_TIMEOUT,
        )
        opened = sorted(
            (each.current_txn_start_offset, each.producer_id)
            for each in described.topics[0].partitions[0].active_producers
            if each.current_txn_start_offset >= 0
        )
        for address in list(connections.brokers.values()) if opened else ():
            request = list_transactions.ListTransactionsRequest(producer_id_filters=[opened[0][1]])
            listed = await connections.request_at(
                address, list_transactions.API, request, REQUEST_TIMEOUT
            )
            if listed.transaction_states:
                return listed.transaction_states[0].transactional_id
    return None
