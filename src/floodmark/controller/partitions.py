"""The steps that every change to a partition goes through, leader election among them.

A leader comes from the ISR or else from the eligible leader replicas, all of whom have every
committed record; without any, `unclean_recovery.py` takes over. Each change raises the partition
epoch, and a new leader the leader epoch, so that whatever was sent before can be told from what
comes after (E1-E3, R3).
"""

from collections.abc import Collection

from msgspec.structs import replace

from floodmark.metadata.image import Image, Topic
from floodmark.metadata.records import NO_LEADER, Partition, PartitionChanged
from floodmark.runtime.marks import Mark


def next_state(
    old: Partition, wanted: Partition, min_insync_replicas: int, active: Collection[int]
) -> Partition:
    """Return what `wanted` comes to once eligibility and leadership follow from it."""
    new = update_eligible(
        complete_reassignment(wanted, min_insync_replicas), old.isr, min_insync_replicas
    )
    new = complete_reassignment(elect(new, active), min_insync_replicas)
    new = update_eligible(new, (), min_insync_replicas)
    # A replica that is dropped may be added again, empty: the leader must forget its position.
    new_epoch = (
        new.leader != old.leader
        or (wanted.is_reassigning and not new.is_reassigning)
        or any(replica not in new.replicas for replica in old.replicas)
    )
    return replace(
        new, leader_epoch=old.leader_epoch + new_epoch, partition_epoch=old.partition_epoch + 1
    )


def complete_reassignment(partition: Partition, min_insync_replicas: int) -> Partition:
    """Drop the old replicas once the new ones, and enough in all, are in sync (R3)."""
    if not partition.is_reassigning:
        return partition
    target = without(partition.replicas, *partition.removing)
    isr = without(partition.isr, *partition.removing)
    awaited = without(partition.adding, *partition.removing, *isr)
    if awaited or not enough_would_remain(isr, target, min_insync_replicas):
        return partition
    Mark.R3_REASSIGNMENT_COMPLETED.reach()
    return replace(partition, replicas=target, isr=isr, adding=(), removing=(), original=())


def enough_would_remain(
    isr: tuple[int, ...], replicas: tuple[int, ...], min_insync_replicas: int
) -> bool:
    """R3, R5: the replicas that go delete their logs, so the others must suffice without them."""
    return len(isr) >= min(min_insync_replicas, len(replicas))


def update_eligible(
    partition: Partition, previous_isr: Collection[int], min_insync_replicas: int
) -> Partition:
    """Keep as eligible those who left the ISR and can have missed no commit (E2)."""
    if len(partition.isr) >= partition.required_in_sync(min_insync_replicas):
        # The high watermark moves again, so replicas outside the ISR will fall behind it.
        return replace(partition, elr=(), last_known_elr=())
    # The high watermark is frozen (H1), so whoever leaves the ISR now stays complete.
    outside = [replica for replica in partition.replicas if replica not in partition.isr]
    return replace(
        partition,
        elr=tuple(each for each in outside if each in partition.elr or each in previous_isr),
        last_known_elr=tuple(each for each in outside if each in partition.last_known_elr),
    )


def elect(partition: Partition, active: Collection[int]) -> Partition:
    """Keep the leader, or take the first ISR member, or the first active ELR member (E3)."""
    if partition.leader in partition.isr:
        return partition
    for replica in partition.replicas:
        if replica in partition.isr:
            return replace(partition, leader=replica)
    for replica in partition.replicas:
        if replica in partition.elr and replica in active:
            Mark.E3_ELECTED_FROM_ELR.reach()
            return replace(partition, leader=replica, isr=(replica,))
    return replace(partition, leader=NO_LEADER)


def change(
    image: Image, topic: Topic, index: int, wanted: Partition, active: Collection[int]
) -> PartitionChanged:
    minimum = image.config_of(topic).min_insync_replicas
    new = next_state(topic.partitions[index], wanted, minimum, active)
    return PartitionChanged(topic.topic_id, index, new)


def without(members: tuple[int, ...], *broker_ids: int) -> tuple[int, ...]:
    return tuple(member for member in members if member not in broker_ids)
