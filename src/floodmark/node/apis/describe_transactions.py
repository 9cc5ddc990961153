"""DescribeTransactions: the state and partitions of transactional ids."""

from itertools import groupby

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.transactions import shard_of
from floodmark.node.authorization import authorize_each, combined, filter_response
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.describe_transactions import (
    API,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
    TopicData,
    TransactionState,
)


def _hide_topics(rights: Rights, response: DescribeTransactionsResponse) -> None:
    for state in response.transaction_states:
        state.topics = [each for each in state.topics if rights.sees(each.topic)]


authorize = combined(
    authorize_each(
        "transactional_ids",
        "transaction_states",
        lambda rights, _, name: rights.transaction(Operation.DESCRIBE, name),
        lambda name, error: TransactionState(transactional_id=name, error_code=error),
    ),
    filter_response(_hide_topics),
)


async def handle(
    broker: BrokerContext, request: DescribeTransactionsRequest, _: RequestContext
) -> DescribeTransactionsResponse:
    async def one(name: str) -> TransactionState:
        try:
            if (found := (await shard_of(broker, name)).transactions.get(name)) is None:
                raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        except ApiError as api_error:
            return TransactionState(transactional_id=name, error_code=api_error.code)
        return TransactionState(
            transactional_id=name,
            transaction_state=found.state,
            transaction_timeout_ms=found.timeout_ms,
            transaction_start_time_ms=found.started_at,
            producer_id=found.producer_id,
            producer_epoch=found.epoch,
            topics=[
                TopicData(topic=topic, partitions=[index for _, index in topic_partitions])
                for topic, topic_partitions in groupby(
                    found.partitions, lambda topic_partition: topic_partition[0]
                )
            ],
        )

    states = [await one(each) for each in limit_duplicates(request.transactional_ids)]
    return DescribeTransactionsResponse(transaction_states=states)


HANDLER = ApiHandler(API, authorize, handle)
