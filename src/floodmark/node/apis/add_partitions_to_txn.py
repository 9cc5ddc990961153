"""AddPartitionsToTxn: names the partitions that will get the transaction's marker."""

from collections.abc import Sequence
from typing import Any

from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.transactions import add_to_transaction, error_for_version
from floodmark.node.authorization import Proceed, authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.add_partitions_to_txn import (
    API,
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult,
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTopicResult,
)

FIRST_BATCHED_VERSION = 4

_authorize_broker = authorize_cluster(Operation.CLUSTER_ACTION)


async def authorize(rights: Rights, request: AddPartitionsToTxnRequest, proceed: Proceed) -> Any:
    """All are added, or none."""
    if rights.context.version >= FIRST_BATCHED_VERSION:
        return await _authorize_broker(rights, request, proceed)
    not_owned = rights.transaction(Operation.WRITE, request.v3and_below_transactional_id)

    def check(name: str) -> ErrorCode:
        if name in INTERNAL_TOPICS:
            return ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return rights.topic(Operation.WRITE, name)

    judged = [(topic, not_owned or check(topic.name)) for topic in request.v3and_below_topics]
    if not not_owned and not any(error for _, error in judged):
        return await proceed(request)
    results = [
        AddPartitionsToTxnTopicResult(
            name=topic.name,
            results_by_partition=[
                AddPartitionsToTxnPartitionResult(
                    partition_index=index,
                    partition_error_code=error or ErrorCode.OPERATION_NOT_ATTEMPTED,
                )
                for index in topic.partitions
            ],
        )
        for topic, error in judged
    ]
    return AddPartitionsToTxnResponse(results_by_topic_v3and_below=results)


async def handle(
    broker: BrokerContext, request: AddPartitionsToTxnRequest, context: RequestContext
) -> AddPartitionsToTxnResponse:
    async def one(
        name: str,
        producer: tuple[int, int],
        topics: Sequence[AddPartitionsToTxnTopic],
        verify_only: bool,
    ) -> list[AddPartitionsToTxnTopicResult]:
        topic_partitions = [(topic.name, index) for topic in topics for index in topic.partitions]
        errors = iter(
            (
                await add_to_transaction(broker, name, producer, topic_partitions, verify_only)
            ).error_codes
        )
        return [
            AddPartitionsToTxnTopicResult(
                name=topic.name,
                results_by_partition=[
                    AddPartitionsToTxnPartitionResult(
                        partition_index=index,
                        partition_error_code=error_for_version(
                            ErrorCode(next(errors)), context.version
                        ),
                    )
                    for index in topic.partitions
                ],
            )
            for topic in topics
        ]

    if context.version < FIRST_BATCHED_VERSION:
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


HANDLER = ApiHandler(API, authorize, handle)
