"""What committing offsets takes, in a transaction or outside one."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import asdict

from floodmark.groups.classic.group import ClassicGroup
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.group import Committer
from floodmark.groups.offsets import NEVER, Committed, TopicPartition
from floodmark.node.authorization import reference_of
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.codec import MAX_STRING_BYTES
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.offset_commit import OffsetCommitRequestTopic
from floodmark.protocol.messages.txn_offset_commit import TxnOffsetCommitRequestTopic
from floodmark.protocol.validation import MAX_TIMESTAMP

Topics = Sequence[OffsetCommitRequestTopic | TxnOffsetCommitRequestTopic]


def may_commit(rights: Rights, request: Any, topic: Any, first_by_id: int) -> ErrorCode:
    return rights.group(Operation.READ, request.group_id) or rights.topic(
        Operation.READ, reference_of(rights, topic, first_by_id)
    )


def topic_error(topic_reply: Any, partition_reply: Any) -> Callable[[Any, ErrorCode], Any]:
    def refuse(topic: Any, error: ErrorCode) -> Any:
        replies = [
            partition_reply(partition_index=each.partition_index, error_code=error)
            for each in topic.partitions
        ]
        return topic_reply(**(asdict(topic) | {"partitions": replies}))

    return refuse


def _is_too_long(metadata: str, maximum: int) -> bool:
    """Whatever its name says, Kafka's limit counts Java's characters."""
    return (
        len(metadata.encode("utf-16-be")) > 2 * maximum or len(metadata.encode()) > MAX_STRING_BYTES
    )


class OffsetCommit:
    """One request's offsets: those that can be stored, and the errors of the others."""

    def __init__(
        self, broker: BrokerContext, topics: Topics, by_id: bool, retention_ms: int = -1
    ) -> None:
        image, now = broker.image, broker.world.clock.wall_milliseconds()
        self.wanted: dict[TopicPartition, Committed] = {}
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
                elif _is_too_long(metadata, broker.config.offset_metadata_max_bytes):
                    errors.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
                else:
                    errors.append(ErrorCode.NONE)
                    self.wanted[TopicPartition(topic.name, each.partition_index)] = Committed(
                        offset=each.committed_offset,
                        leader_epoch=each.committed_leader_epoch,
                        metadata=metadata,
                        committed_at=now,
                        expires_at=NEVER
                        if retention_ms == -1
                        else min(now + retention_ms, MAX_TIMESTAMP),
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
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND)
        shard.check_room(group_id)
        # Without members, a group is only a name under which offsets are kept.
        group = group or ClassicGroup(group_id, shard.around)
        group.check_commit(committer, list(self.wanted))
        shard.groups[group_id] = group
        shard.commit_offsets(group_id, self.wanted, producer)

    def fail(self, error: ErrorCode) -> None:
        self.errors = [[each or error for each in errors] for errors in self.errors]
