"""A replica whose log is damaged, or whose disk is full, gives up its place.

A leader is followed only by a replica that has every committed record. A follower leaves the ISR
under a new leader epoch, so that nothing it has acknowledged can bring it back. If it will cut its
log, it stops being eligible in the same step (D3, D4).
"""

from msgspec.structs import replace

from floodmark.controller.outcome import Outcome
from floodmark.controller.partitions import change, without
from floodmark.metadata.image import Image, Topic
from floodmark.metadata.records import DAMAGED, DISK_FULL, NO_LEADER, PartitionChanged
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.private import StepDownRequest, StepDownResponse
from floodmark.runtime.marks import Mark


def step_down(image: Image, request: StepDownRequest) -> Outcome[StepDownResponse]:
    old = image.partition((request.topic_id, request.partition_index))
    if not image.is_active(request.broker_id, request.broker_epoch):
        return Outcome(StepDownResponse(error_code=ErrorCode.STALE_BROKER_EPOCH))
    if old is None or old.leader == NO_LEADER or old.leader_epoch != request.leader_epoch:
        return Outcome(StepDownResponse(error_code=ErrorCode.FENCED_LEADER_EPOCH))
    act = _transfer_leadership if old.leader == request.broker_id else _leave_isr
    if (record := act(image, image.topics[request.topic_id], request)) is None:
        return Outcome(StepDownResponse(error_code=ErrorCode.INELIGIBLE_REPLICA))
    cause = DAMAGED if request.is_damaged else DISK_FULL
    return Outcome(StepDownResponse(), [replace(record, cause=cause)])


def _transfer_leadership(
    image: Image, topic: Topic, request: StepDownRequest
) -> PartitionChanged | None:
    index, successor, active = request.partition_index, request.successor, image.active_brokers()
    old = topic.partitions[index]
    if successor == old.leader or successor not in active or successor not in old.isr + old.elr:
        return None
    Mark.D3_LEADERSHIP_TRANSFERRED.reach()
    isr = old.isr if successor in old.isr else (successor,)
    return change(image, topic, index, replace(old, leader=successor, isr=isr), active)


def _leave_isr(image: Image, topic: Topic, request: StepDownRequest) -> PartitionChanged:
    index, sender = request.partition_index, request.broker_id
    old = topic.partitions[index]
    wanted = replace(old, isr=without(old.isr, sender))
    new = change(image, topic, index, wanted, image.active_brokers()).partition
    if request.will_cut and sender in new.elr:
        new = replace(
            new, elr=without(new.elr, sender), last_known_elr=(*new.last_known_elr, sender)
        )
    return PartitionChanged(topic.topic_id, index, replace(new, leader_epoch=old.leader_epoch + 1))
