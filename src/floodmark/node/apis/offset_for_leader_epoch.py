"""OffsetForLeaderEpoch (F4): lets a consumer check that what it read still stands."""

from typing import Any

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.offset_for_leader_epoch import (
    API,
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)


def _may_see_epochs(rights: Rights, _: object, topic: Any) -> ErrorCode:
    if rights.has(Operation.CLUSTER_ACTION, Resource.CLUSTER):
        return ErrorCode.NONE
    return rights.topic(Operation.DESCRIBE, topic.topic)


authorize = authorize_each(
    "topics",
    "topics",
    _may_see_epochs,
    lambda topic, error: OffsetForLeaderTopicResult(
        topic=topic.topic,
        partitions=[
            EpochEndOffset(partition=each.partition, error_code=error) for each in topic.partitions
        ],
    ),
)


async def handle(
    broker: BrokerContext, request: OffsetForLeaderEpochRequest, _: RequestContext
) -> OffsetForLeaderEpochResponse:
    return OffsetForLeaderEpochResponse(
        topics=[
            OffsetForLeaderTopicResult(
                topic=topic.topic,
                partitions=[_end_of_epoch(broker, topic.topic, each) for each in topic.partitions],
            )
            for topic in request.topics
        ]
    )


def _end_of_epoch(
    broker: BrokerContext, name: str, wanted: OffsetForLeaderPartition
) -> EpochEndOffset:
    reply = EpochEndOffset(partition=wanted.partition)
    replica = broker.replicas.find(name, b"", wanted.partition)
    if isinstance(replica, ErrorCode):
        reply.error_code = replica
        return reply
    reply.error_code = replica.check_leader(wanted.current_leader_epoch)
    log, current = replica.log, replica.partition.leader_epoch
    if not reply.error_code and wanted.leader_epoch == current:
        reply.leader_epoch, reply.end_offset = current, log.end_offset
    elif not reply.error_code and 0 <= wanted.leader_epoch < current:
        reply.leader_epoch, reply.end_offset = log.epochs.lookup(
            wanted.leader_epoch, log.end_offset
        )
    return reply


HANDLER = ApiHandler(API, authorize, handle)
