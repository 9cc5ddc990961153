"""A leader's proposals to change its ISR.

A proposal passes only if it was made from the partition's current state, and each member is the
same run of its broker that the leader saw catch up. So neither a late request nor a restarted
broker can bring a replica that lacks records into the ISR (I6, I7, E8).
"""

from collections.abc import Sequence

from msgspec.structs import replace

from floodmark.controller.outcome import Outcome
from floodmark.controller.partitions import change
from floodmark.metadata.image import Image
from floodmark.metadata.records import MetadataRecord, Partition
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.alter_partition import (
    AlterPartitionRequest,
    AlterPartitionResponse,
    BrokerState,
    RequestPartitionData,
    ResponsePartitionData,
    ResponseTopicData,
)
from floodmark.runtime.marks import Mark

UNCHECKED_EPOCH = -1


def alter_partitions(
    image: Image, request: AlterPartitionRequest
) -> Outcome[AlterPartitionResponse]:
    sender = image.brokers.get(request.broker_id)
    if sender is None or sender.epoch != request.broker_epoch:
        return Outcome(AlterPartitionResponse(error_code=ErrorCode.STALE_BROKER_EPOCH))
    keys = [
        (topic.topic_id, each.partition_index)
        for topic in request.topics
        for each in topic.partitions
    ]
    if len(set(keys)) < len(keys):
        return Outcome(AlterPartitionResponse(error_code=ErrorCode.INVALID_REQUEST))

    records: list[MetadataRecord] = []
    topics = []
    for topic in request.topics:
        outcomes = [
            _alter(image, request.broker_id, topic.topic_id, each) for each in topic.partitions
        ]
        records += [record for outcome in outcomes for record in outcome.records]
        replies = [outcome.reply for outcome in outcomes]
        topics.append(ResponseTopicData(topic_id=topic.topic_id, partitions=replies))
    return Outcome(AlterPartitionResponse(topics=topics), records)


def _alter(
    image: Image, sender: int, topic_id: bytes, proposal: RequestPartitionData
) -> Outcome[ResponsePartitionData]:
    index = proposal.partition_index

    def refuse(error: ErrorCode, *records: MetadataRecord) -> Outcome[ResponsePartitionData]:
        return Outcome(ResponsePartitionData(partition_index=index, error_code=error), records)

    topic, old = image.topics.get(topic_id), image.partition((topic_id, index))
    if topic is None:
        return refuse(ErrorCode.UNKNOWN_TOPIC_ID)
    if old is None:
        return refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    members = proposal.new_isr_with_epochs or [
        BrokerState(broker_id=broker_id) for broker_id in proposal.new_isr
    ]
    isr = tuple(member.broker_id for member in members)
    recovering = bool(proposal.leader_recovery_state)
    if error := check_epochs(old, sender, proposal) or _check_shape(old, isr, recovering):
        return refuse(error)

    active = image.active_brokers()
    if not members_are_eligible(image, members):
        # The leader rolls back on this answer, so a delayed copy must never succeed later.
        return refuse(ErrorCode.INELIGIBLE_REPLICA, change(image, topic, index, old, active))
    record = change(image, topic, index, replace(old, isr=isr, recovering=recovering), active)
    new = record.partition
    if new.leader != sender:
        Mark.I7_NEW_LEADER_ELECTED.reach()
        return refuse(ErrorCode.NEW_LEADER_ELECTED, record)
    reply = ResponsePartitionData(
        partition_index=index,
        leader_id=new.leader,
        leader_epoch=new.leader_epoch,
        isr=new.isr,
        leader_recovery_state=int(new.recovering),
        partition_epoch=new.partition_epoch,
    )
    return Outcome(reply, [record])


def check_epochs(current: Partition, sender: int, proposal: RequestPartitionData) -> ErrorCode:
    if (
        proposal.leader_epoch > current.leader_epoch
        or proposal.partition_epoch > current.partition_epoch
    ):
        # The sender has seen more than we have, so a newer controller exists.
        return ErrorCode.NOT_CONTROLLER
    if proposal.leader_epoch < current.leader_epoch:
        return ErrorCode.FENCED_LEADER_EPOCH
    if sender != current.leader:
        return ErrorCode.INVALID_REQUEST
    if proposal.partition_epoch < current.partition_epoch:
        return ErrorCode.INVALID_UPDATE_VERSION
    return ErrorCode.NONE


def _check_shape(current: Partition, isr: tuple[int, ...], recovering: bool) -> ErrorCode:
    members = set(isr)
    valid = len(members) == len(isr) and current.leader in isr and members <= set(current.replicas)
    if recovering and (len(isr) > 1 or not current.recovering):
        valid = False
    return ErrorCode.NONE if valid else ErrorCode.INVALID_REQUEST


def members_are_eligible(image: Image, members: Sequence[BrokerState]) -> bool:
    """A broker that has restarted since the leader saw it catch up may now be empty."""
    for member in members:
        broker = image.brokers.get(member.broker_id)
        if broker is None or not broker.active:
            return False
        if member.broker_epoch not in (UNCHECKED_EPOCH, broker.epoch):
            return False
    return True
