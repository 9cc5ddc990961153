"""The rights to produce idempotently, and to run, see and end transactions."""

from typing import Any

from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.node.access.guards import (
    Needs,
    Proceed,
    both,
    each_of,
    on_cluster,
    trimmed,
    whole,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.transactions.partitions import FIRST_BATCHED_VERSION
from floodmark.protocol import private
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    describe_transactions,
    end_txn,
    init_producer_id,
    list_transactions,
    write_txn_markers,
)
from floodmark.protocol.schema import Message

_as_a_node = on_cluster(Operation.CLUSTER_ACTION)


def _owns(rights: Rights, request: Any) -> ErrorCode:
    return rights.transaction(Operation.WRITE, request.transactional_id)


def _may_have_an_id(rights: Rights, request: init_producer_id.InitProducerIdRequest) -> ErrorCode:
    if request.transactional_id is not None:
        return _owns(rights, request)
    if rights.has_on_some(Operation.WRITE, Resource.TOPIC):
        return ErrorCode.NONE
    return rights.cluster(Operation.IDEMPOTENT_WRITE)


async def _add_partitions(
    rights: Rights, request: add_partitions_to_txn.AddPartitionsToTxnRequest, proceed: Proceed
) -> Any:
    """All are added, or none."""
    if rights.exchange.version >= FIRST_BATCHED_VERSION:
        return await _as_a_node(rights, request, proceed)
    not_owned = rights.transaction(Operation.WRITE, request.v3and_below_transactional_id)

    def check(name: str) -> ErrorCode:
        if name in INTERNAL_TOPICS:
            return ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return rights.topic(Operation.WRITE, name)

    judged = [(topic, not_owned or check(topic.name)) for topic in request.v3and_below_topics]
    if not not_owned and not any(error for _, error in judged):
        return await proceed(request)
    results = [
        add_partitions_to_txn.AddPartitionsToTxnTopicResult(
            name=topic.name,
            results_by_partition=[
                add_partitions_to_txn.AddPartitionsToTxnPartitionResult(
                    partition_index=index,
                    partition_error_code=error or ErrorCode.OPERATION_NOT_ATTEMPTED,
                )
                for index in topic.partitions
            ],
        )
        for topic, error in judged
    ]
    return add_partitions_to_txn.AddPartitionsToTxnResponse(results_by_topic_v3and_below=results)


def _may_mark(rights: Rights, *_: object) -> ErrorCode:
    if rights.has(Operation.ALTER, Resource.CLUSTER):
        return ErrorCode.NONE
    return rights.cluster(Operation.CLUSTER_ACTION)


def _unmarked(marker: write_txn_markers.WritableTxnMarker, error: ErrorCode) -> Message:
    topics = [
        write_txn_markers.WritableTxnMarkerTopicResult(
            name=topic.name,
            partitions=[
                write_txn_markers.WritableTxnMarkerPartitionResult(
                    partition_index=index, error_code=error
                )
                for index in topic.partition_indexes
            ],
        )
        for topic in marker.topics
    ]
    return write_txn_markers.WritableTxnMarkerResult(producer_id=marker.producer_id, topics=topics)


def _hide_topics(
    rights: Rights, response: describe_transactions.DescribeTransactionsResponse
) -> None:
    for state in response.transaction_states:
        state.topics = [each for each in state.topics if rights.sees(each.topic)]


def _list(rights: Rights, response: list_transactions.ListTransactionsResponse) -> None:
    response.transaction_states = [
        each
        for each in response.transaction_states
        if rights.has(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, each.transactional_id)
    ]


NEEDS: Needs = {
    init_producer_id.API: whole(_may_have_an_id, producer_epoch=-1),
    add_partitions_to_txn.API: _add_partitions,
    add_offsets_to_txn.API: whole(
        lambda rights, request: (
            _owns(rights, request) or rights.group(Operation.READ, request.group_id)
        )
    ),
    end_txn.API: whole(_owns),
    write_txn_markers.API: each_of("markers", "markers", _may_mark, _unmarked),
    describe_transactions.API: both(
        each_of(
            "transactional_ids",
            "transaction_states",
            lambda rights, _, name: rights.transaction(Operation.DESCRIBE, name),
            lambda name, error: describe_transactions.TransactionState(
                transactional_id=name, error_code=error
            ),
        ),
        trimmed(_hide_topics),
    ),
    list_transactions.API: trimmed(_list),
    private.ENLIST: _as_a_node,
    private.WRITE_MARKERS: _as_a_node,
}
