"""TxnOffsetCommit: stores a group's offsets, which count once their transaction commits."""

from typing import Any

from floodmark.groups.group import Committer
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import check_group_id
from floodmark.node.apis.common.offsets import OffsetCommit, may_commit, topic_error
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.txn_offset_commit import (
    API,
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
)
from floodmark.transactions.enlisting import as_write_error, enlist

FIRST_VERSION_THAT_ABORTS = 4
FIRST_VERSION_THAT_ADDS = 5
FIRST_VERSION_BY_ID = 6


def _may_commit_in_transaction(rights: Rights, request: Any, topic: Any) -> ErrorCode:
    return rights.transaction(Operation.WRITE, request.transactional_id) or may_commit(
        rights, request, topic, FIRST_VERSION_BY_ID
    )


authorize = authorize_each(
    "topics",
    "topics",
    _may_commit_in_transaction,
    topic_error(
        TxnOffsetCommitResponseTopic,
        TxnOffsetCommitResponsePartition,
    ),
)


async def handle(
    broker: BrokerContext, request: TxnOffsetCommitRequest, context: RequestContext
) -> TxnOffsetCommitResponse:
    by_id = context.version >= FIRST_VERSION_BY_ID
    offsets = OffsetCommit(broker, request.topics, by_id)
    try:
        if offsets.wanted:
            await _store_in_transaction(broker, request, context.version, offsets)
    except ApiError as api_error:
        newer = api_error.code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.STALE_MEMBER_EPOCH)
        offsets.fail(ErrorCode.ILLEGAL_GENERATION if newer and not by_id else api_error.code)
    return TxnOffsetCommitResponse(
        topics=[
            TxnOffsetCommitResponseTopic(
                name=topic.name,
                topic_id=topic.topic_id,
                partitions=[
                    TxnOffsetCommitResponsePartition(
                        partition_index=each.partition_index, error_code=error
                    )
                    for each, error in zip(topic.partitions, errors, strict=True)
                ],
            )
            for topic, errors in zip(request.topics, offsets.errors, strict=True)
        ]
    )


async def _store_in_transaction(
    broker: BrokerContext,
    request: TxnOffsetCommitRequest,
    version: int,
    offsets: OffsetCommit,
) -> None:
    check_group_id(request.group_id)
    shard = await broker.groups.of(request.group_id)
    producer = (request.producer_id, request.producer_epoch)
    replica = shard.replica
    if not replica.log.producers.in_transaction(*producer):
        verifications = await enlist(
            broker.peers,
            broker.image,
            request.transactional_id,
            producer,
            [replica],
            verify_only=version < FIRST_VERSION_THAT_ADDS,
        )
        knows_abortable = version >= FIRST_VERSION_THAT_ABORTS
        # An error about a coordinator would send the client looking for the wrong one.
        if error := as_write_error(
            verifications[replica],
            ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
            knows_abortable=knows_abortable,
        ):
            raise ApiError(error)
    shard.check_writable()
    replica.log.producers.check_epoch(*producer)
    shard.catch_up()
    committer = Committer(
        request.member_id,
        request.group_instance_id,
        request.generation_id_or_member_epoch,
        version,
        transactional=True,
    )
    try:
        offsets.store(shard, request.group_id, committer, producer)
    finally:
        await shard.committed()


HANDLER = ApiHandler(API, authorize, handle)
