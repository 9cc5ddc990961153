"""OffsetCommit and TxnOffsetCommit."""

from collections.abc import Sequence

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import Committer
from floodmark.groups.offsets import NEVER, Committed, Place
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.groups.access import check_id, run
from floodmark.protocol.codec import LONGEST_STRING
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages import offset_commit, txn_offset_commit
from floodmark.protocol.validation import LARGEST_TIMESTAMP
from floodmark.transactions.enlisting import as_write_error, enlist

FIRST_VERSION_WITH_NOT_FOUND, FIRST_VERSION_BY_ID = 9, 10
FIRST_TRANSACTIONAL_VERSION_THAT_ABORTS, FIRST_THAT_ADDS, FIRST_TRANSACTIONAL_BY_ID = 4, 5, 6

Topics = Sequence[
    offset_commit.OffsetCommitRequestTopic | txn_offset_commit.TxnOffsetCommitRequestTopic
]


def _is_too_long(metadata: str, most: int) -> bool:
    """Whatever its name says, Kafka's limit counts Java's characters."""
    return len(metadata.encode("utf-16-be")) > 2 * most or len(metadata.encode()) > LONGEST_STRING


class _Commit:
    """One request's offsets: those that can be stored, and the errors of the others."""

    def __init__(
        self, context: Context, topics: Topics, by_id: bool, retention_ms: int = -1
    ) -> None:
        image, now = context.image, context.world.clock.wall_milliseconds()
        self.wanted: dict[Place, Committed] = {}
        self.errors: list[list[ErrorCode]] = []
        for asked in topics:
            topic = (
                image.topics.get(asked.topic_id) if by_id else image.topics_by_name.get(asked.name)
            )
            self.errors.append(errors := [])
            for each in asked.partitions:
                metadata = each.committed_metadata or ""
                if topic is None and by_id:
                    errors.append(ErrorCode.UNKNOWN_TOPIC_ID)
                elif topic is None or not 0 <= each.partition_index < len(topic.partitions):
                    errors.append(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
                elif _is_too_long(metadata, context.config.offset_metadata_max_bytes):
                    errors.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
                else:
                    errors.append(ErrorCode.NONE)
                    self.wanted[Place(topic.name, each.partition_index)] = Committed(
                        offset=each.committed_offset,
                        leader_epoch=each.committed_leader_epoch,
                        metadata=metadata,
                        committed_at=now,
                        expires_at=NEVER
                        if retention_ms == -1
                        else min(now + retention_ms, LARGEST_TIMESTAMP),
                        topic_id=topic.topic_id,
                    )

    def store(
        self,
        shard: GroupShard,
        group_id: str,
        committer: Committer,
        producer: tuple[int, int] | None,
    ) -> None:
        group = shard.groups.get(group_id)
        if group is None and committer.generation >= 0:
            raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND)
        shard.check_room(group_id)
        # Without members, a group is only a name under which offsets are kept.
        group = group or ClassicGroup(group_id, shard.around)
        group.check_commit(committer, list(self.wanted))
        shard.groups[group_id] = group
        shard.commit_offsets(group_id, self.wanted, producer)

    def fail(self, error: ErrorCode) -> None:
        self.errors = [[each or error for each in errors] for errors in self.errors]


async def commit(
    context: Context, request: offset_commit.OffsetCommitRequest, exchange: Exchange
) -> offset_commit.OffsetCommitResponse:
    version, group_id = exchange.version, request.group_id
    offsets = _Commit(
        context, request.topics, version >= FIRST_VERSION_BY_ID, request.retention_time_ms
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
            await run(
                context,
                group_id,
                lambda shard: offsets.store(shard, group_id, committer, None),
                writes=True,
            )
    except Refusal as refusal:
        older = (
            refusal.code == ErrorCode.GROUP_ID_NOT_FOUND and version < FIRST_VERSION_WITH_NOT_FOUND
        )
        offsets.fail(ErrorCode.ILLEGAL_GENERATION if older else refusal.code)
    return offset_commit.OffsetCommitResponse(
        topics=[
            offset_commit.OffsetCommitResponseTopic(
                name=topic.name,
                topic_id=topic.topic_id,
                partitions=[
                    offset_commit.OffsetCommitResponsePartition(
                        partition_index=each.partition_index, error_code=error
                    )
                    for each, error in zip(topic.partitions, errors, strict=True)
                ],
            )
            for topic, errors in zip(request.topics, offsets.errors, strict=True)
        ]
    )


async def commit_in_transaction(
    context: Context, request: txn_offset_commit.TxnOffsetCommitRequest, exchange: Exchange
) -> txn_offset_commit.TxnOffsetCommitResponse:
    by_id = exchange.version >= FIRST_TRANSACTIONAL_BY_ID
    offsets = _Commit(context, request.topics, by_id)
    try:
        if offsets.wanted:
            await _store_in_transaction(context, request, exchange.version, offsets)
    except Refusal as refusal:
        newer = refusal.code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.STALE_MEMBER_EPOCH)
        offsets.fail(ErrorCode.ILLEGAL_GENERATION if newer and not by_id else refusal.code)
    return txn_offset_commit.TxnOffsetCommitResponse(
        topics=[
            txn_offset_commit.TxnOffsetCommitResponseTopic(
                name=topic.name,
                topic_id=topic.topic_id,
                partitions=[
                    txn_offset_commit.TxnOffsetCommitResponsePartition(
                        partition_index=each.partition_index, error_code=error
                    )
                    for each, error in zip(topic.partitions, errors, strict=True)
                ],
            )
            for topic, errors in zip(request.topics, offsets.errors, strict=True)
        ]
    )


async def _store_in_transaction(
    context: Context,
    request: txn_offset_commit.TxnOffsetCommitRequest,
    version: int,
    offsets: _Commit,
) -> None:
    check_id(request.group_id)
    shard, producer = (
        await context.groups.of(request.group_id),
        (request.producer_id, request.producer_epoch),
    )
    replica = shard.replica
    if not replica.log.producers.in_transaction(*producer):
        verdicts = await enlist(
            context.peers,
            context.image,
            request.transactional_id,
            producer,
            [replica],
            verify_only=version < FIRST_THAT_ADDS,
        )
        knows_abortable = version >= FIRST_TRANSACTIONAL_VERSION_THAT_ABORTS
        # An error about a coordinator would send the client looking for the wrong one.
        if error := as_write_error(
            verdicts[replica],
            ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
            knows_abortable=knows_abortable,
        ):
            raise Refusal(error)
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
