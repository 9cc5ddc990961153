"""Elections of preferred leaders, and those that an operator asks for.

A preferred election picks only a member of the ISR, and so loses nothing. An unclean one may lose
records, and is left to `unclean_recovery.py` (E9, E10).
"""

from itertools import islice

from msgspec.structs import replace

from floodmark.controller.outcome import Outcome
from floodmark.controller.partitions import change
from floodmark.controller.unclean_recovery import LogReports, request_unclean_election
from floodmark.metadata.image import Image, Topic
from floodmark.metadata.records import NO_LEADER, MetadataRecord, Partition
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.elect_leaders import (
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
)
from floodmark.runtime.marks import Mark

PREFERRED, UNCLEAN = 0, 1
MAX_PER_BATCH = 1000


def elect_preferred_leaders(image: Image) -> list[MetadataRecord]:
    """E9: return one batch of elections. None are left once it is empty."""
    active = image.active_brokers()
    elections = (
        change(image, topic, index, replace(old, leader=old.replicas[0]), active)
        for topic, index, old in image.all_partitions()
        if old.leader != old.replicas[0] and old.replicas[0] in old.isr
    )
    return list(islice(elections, MAX_PER_BATCH))


def elect_leaders(
    image: Image,
    log_reports: dict[PartitionKey, LogReports],
    request: ElectLeadersRequest,
    now: float,
) -> Outcome[ElectLeadersResponse]:
    """An unclean election is only begun here: it ends once the replicas' logs are compared."""
    if request.election_type not in (PREFERRED, UNCLEAN):
        return Outcome(ElectLeadersResponse(error_code=ErrorCode.INVALID_REQUEST))
    everything = request.topic_partitions is None
    asked = [(topic.name, index) for topic, index, _ in image.all_partitions() if everything]
    asked += [
        (each.topic, index) for each in request.topic_partitions or () for index in each.partitions
    ]
    active = image.active_brokers()
    records: list[MetadataRecord] = []
    results: dict[str, list[PartitionResult]] = {}
    for name, index in dict.fromkeys(asked):
        result = PartitionResult(partition_id=index, error_message=None)
        try:
            topic, old = image.find_partition(name, index)
            if request.election_type == PREFERRED:
                records.append(_elect_preferred(image, topic, index, active))
            else:
                _check_recoverable(old, active)
                Mark.E10_UNCLEAN_ASKED.reach()
                request_unclean_election(
                    log_reports, (topic.topic_id, index), old.leader_epoch, now
                )
        except ApiError as api_error:
            result.error_code, result.error_message = api_error.code, api_error.message
        if not (everything and result.error_code == ErrorCode.ELECTION_NOT_NEEDED):
            results.setdefault(name, []).append(result)
    topics = [
        ReplicaElectionResult(topic=name, partition_result=each) for name, each in results.items()
    ]
    return Outcome(ElectLeadersResponse(replica_election_results=topics), records)


def _elect_preferred(
    image: Image, topic: Topic, index: int, active: frozenset[int]
) -> MetadataRecord:
    old = topic.partitions[index]
    preferred = old.replicas[0]
    if old.leader == preferred:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {preferred} leads already.")
    if preferred not in old.isr:
        message = f"The preferred leader, broker {preferred}, is not in sync."
        raise ApiError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    Mark.E10_PREFERRED_ELECTED.reach()
    return change(image, topic, index, replace(old, leader=preferred), active)


def _check_recoverable(partition: Partition, active: frozenset[int]) -> None:
    if partition.leader != NO_LEADER:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {partition.leader} leads.")
    if active.isdisjoint(partition.replicas):
        message = f"None of the replicas {list(partition.replicas)} is running."
        raise ApiError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, message)
