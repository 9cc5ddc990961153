"""DescribeTransactions: the state and partitions of transactional ids."""

from itertools import groupby

from floodmark.network.exchange import Exchange
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.apis.common.transactions import shard_of
from floodmark.node.authorization import authorize_each, combined, filter_response
from floodmark.node.context import Context
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode, Refusal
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
    context: Context, request: DescribeTransactionsRequest, _: Exchange
) -> DescribeTransactionsResponse:
    async def one(name: str) -> TransactionState:
        try:
            if (found := (await shard_of(context, name)).transactions.get(name)) is None:
                raise Refusal(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        except Refusal as refusal:
            return TransactionState(transactional_id=name, error_code=refusal.code)
        return TransactionState(
            transactional_id=name,
            transaction_state=found.state,
            transaction_timeout_ms=found.timeout_ms,
            transaction_start_time_ms=found.started_at,
            producer_id=found.producer_id,
            producer_epoch=found.epoch,
            topics=[
                TopicData(topic=topic, partitions=[index for _, index in places])
                for topic, places in groupby(found.partitions, lambda place: place[0])
            ],
        )

    states = [await one(each) for each in limit_duplicates(request.transactional_ids)]
    return DescribeTransactionsResponse(transaction_states=states)


HANDLER = ApiHandler(API, authorize, handle)
