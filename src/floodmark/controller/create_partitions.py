"""Adding partitions to a topic.

Existing partitions keep their numbers and replicas. The count never falls, since that would lose
records.
"""

from collections import Counter

from floodmark.controller.outcome import Outcome
from floodmark.controller.placement import Placer
from floodmark.controller.topics import (
    PartitionAllowance,
    check_assignment,
    new_partitions,
)
from floodmark.metadata.image import Image
from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.metadata.records import MetadataRecord
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopic,
    CreatePartitionsTopicResult,
)


def create_partitions(
    image: Image, request: CreatePartitionsRequest
) -> Outcome[CreatePartitionsResponse]:
    placer, room, results = Placer(image), PartitionAllowance(image), []
    records: list[MetadataRecord] = []
    mentions = Counter(wanted.name for wanted in request.topics)
    for wanted in {wanted.name: wanted for wanted in request.topics}.values():
        result = CreatePartitionsTopicResult(name=wanted.name)
        results.append(result)
        try:
            if mentions[wanted.name] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            records += _grow(image, placer, wanted, room)
            room.taken = len(records)
        except ApiError as api_error:
            result.error_code, result.error_message = api_error.code, api_error.message
    response = CreatePartitionsResponse(results=results)
    return Outcome(response, () if request.validate_only else records)


def _grow(
    image: Image, placer: Placer, wanted: CreatePartitionsTopic, room: PartitionAllowance
) -> list[MetadataRecord]:
    topic, first = image.find_partition(wanted.name, 0)
    if topic.name in INTERNAL_TOPICS:
        message = f"{topic.name} cannot grow: its keys would move to other partitions."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    present, factor = len(topic.partitions), len(first.replicas) - len(first.adding)
    if (more := wanted.count - present) < 1:
        message = f"Topic {topic.name} has {present} partitions, and can only get more."
        raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
    room.check(more)
    if wanted.assignments is None:
        assignment = placer.place(more, factor, [each.replicas for each in topic.partitions])
    else:
        assignment = [tuple(each.broker_ids) for each in wanted.assignments]
        if len(assignment) != more:
            message = f"{more} new partitions need as many assignments, not {len(assignment)}."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        check_assignment(image, assignment, factor)
    return new_partitions(image, topic.topic_id, present, assignment)
