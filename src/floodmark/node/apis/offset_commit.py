"""OffsetCommit: stores a group's offsets, and answers once they are committed."""

from floodmark.groups.group import Committer
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.groups import run_on_group
from floodmark.node.apis.common.offsets import OffsetCommit, may_commit, topic_error
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.offset_commit import (
    API,
    OffsetCommitRequest,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)

FIRST_VERSION_WITH_NOT_FOUND = 9
FIRST_VERSION_BY_ID = 10

authorize = authorize_each(
    "topics",
    "topics",
    lambda rights, request, topic: may_commit(rights, request, topic, FIRST_VERSION_BY_ID),
    topic_error(OffsetCommitResponseTopic, OffsetCommitResponsePartition),
)


async def handle(
    broker: BrokerContext, request: OffsetCommitRequest, context: RequestContext
) -> OffsetCommitResponse:
    version, group_id = context.version, request.group_id
    offsets = OffsetCommit(
        broker, request.topics, version >= FIRST_VERSION_BY_ID, request.retention_time_ms
    )
    committer = Committer(
        request.member_id,
        request.group_instance_id,
        request.generation_id_or_member_epoch,
        version,
        transactional=False,
    )
    try:
        if offsets.wanted:
            await run_on_group(
                broker,
                group_id,
                lambda shard: offsets.store(shard, group_id, committer, None),
                writes=True,
            )
    except ApiError as api_error:
        older = (
            api_error.code == ErrorCode.GROUP_ID_NOT_FOUND
            and version < FIRST_VERSION_WITH_NOT_FOUND
        )
        offsets.fail(ErrorCode.ILLEGAL_GENERATION if older else api_error.code)
    return OffsetCommitResponse(
        topics=[
            OffsetCommitResponseTopic(
                name=topic.name,
                topic_id=topic.topic_id,
                partitions=[
                    OffsetCommitResponsePartition(
                        partition_index=each.partition_index, error_code=error
                    )
                    for each, error in zip(topic.partitions, errors, strict=True)
                ],
            )
            for topic, errors in zip(request.topics, offsets.errors, strict=True)
        ]
    )


HANDLER = ApiHandler(API, authorize, handle)
