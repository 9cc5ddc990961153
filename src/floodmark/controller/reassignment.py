"""Starting, replacing, cancelling and listing reassignments.

New replicas are added before old ones go, and a dropped replica deletes its log. So a reassignment
ends, or is cancelled, only when enough of those who stay are in sync. A topic that allows unclean
elections may cancel without that (R1, R2, R4, R5).
"""

from collections.abc import Sequence

from msgspec.structs import replace

from floodmark.controller import partitions
from floodmark.controller.outcome import Draft, Outcome
from floodmark.controller.partitions import change, without
from floodmark.controller.topics import check_replicas
from floodmark.metadata.image import Image, Topic
from floodmark.metadata.records import Partition
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages import alter_partition_reassignments as alter
from floodmark.protocol.messages import list_partition_reassignments as listing
from floodmark.runtime.marks import Mark


def reassign(
    image: Image, request: alter.AlterPartitionReassignmentsRequest
) -> Outcome[alter.AlterPartitionReassignmentsResponse]:
    draft, active = Draft(image), image.active_brokers()

    def judge(name: str, asked: alter.ReassignablePartition) -> alter.ReassignablePartitionResponse:
        index = asked.partition_index
        reply = alter.ReassignablePartitionResponse(partition_index=index, error_message=None)
        try:
            topic, old = draft.image.find_partition(name, index)
            if asked.replicas is None:
                wanted = _cancelled(draft.image, topic, old)
            else:
                check_replicas(image, asked.replicas)
                if not request.allow_replication_factor_change:
                    _check_factor(old, asked.replicas)
                wanted = _started(old, tuple(asked.replicas))
            if wanted != old:
                draft.add(change(draft.image, topic, index, wanted, active))
        except ApiError as api_error:
            reply.error_code, reply.error_message = api_error.code, api_error.message
        return reply

    response = alter.AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change,
        error_message=None,
        responses=[
            alter.ReassignableTopicResponse(
                name=topic.name, partitions=[judge(topic.name, each) for each in topic.partitions]
            )
            for topic in request.topics
        ],
    )
    return Outcome(response, draft.records)


def _check_factor(old: Partition, target: Sequence[int]) -> None:
    if len(target) != (factor := len(old.replicas) - len(old.adding)):
        message = f"The replication factor would change from {factor} to {len(target)}."
        raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)


def _started(old: Partition, target: tuple[int, ...]) -> Partition:
    """R2, R4. An abandoned newcomer stays in `adding`, so that cancelling still removes it."""
    if old.is_reassigning:
        Mark.R4_TARGET_REPLACED.reach()
    removing = tuple(sorted(without(old.replicas, *target)))
    adding = tuple(sorted((*old.adding, *without(target, *old.replicas))))
    original = (old.original or without(old.replicas, *old.adding)) if adding or removing else ()
    return replace(
        old, replicas=target + removing, adding=adding, removing=removing, original=original
    )


def _cancelled(image: Image, topic: Topic, old: Partition) -> Partition:
    """Drop the new replicas, if enough of the others are in sync (R5)."""
    if not old.is_reassigning:
        raise ApiError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "No reassignment is in progress.")
    config = image.config_of(topic)
    replicas = old.original or without(old.replicas, *old.adding)
    isr = without(old.isr, *old.adding)
    enough = partitions.enough_would_remain(isr, replicas, config.min_insync_replicas)
    if not enough and config.recovery_strategy != "Aggressive":
        Mark.R5_CANCEL_REFUSED.reach()
        raise ApiError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"Of the original replicas {list(replicas)}, only {list(isr)} are in sync: cancelling "
            "now could lose records. Bring the others back first.",
        )
    Mark.R5_CANCELLED.reach()
    return replace(old, replicas=replicas, isr=isr, adding=(), removing=(), original=())


def list_reassignments(
    image: Image, request: listing.ListPartitionReassignmentsRequest
) -> Outcome[listing.ListPartitionReassignmentsResponse]:
    asked = {
        (topic.name, index) for topic in request.topics or () for index in topic.partition_indexes
    }
    ongoing: dict[str, list[listing.OngoingPartitionReassignment]] = {}
    for topic, index, partition in image.all_partitions():
        if partition.is_reassigning and (request.topics is None or (topic.name, index) in asked):
            ongoing.setdefault(topic.name, []).append(
                listing.OngoingPartitionReassignment(
                    partition_index=index,
                    replicas=partition.replicas,
                    adding_replicas=partition.adding,
                    removing_replicas=partition.removing,
                )
            )
    topics = [
        listing.OngoingTopicReassignment(name=name, partitions=each)
        for name, each in ongoing.items()
    ]
    return Outcome(listing.ListPartitionReassignmentsResponse(error_message=None, topics=topics))
