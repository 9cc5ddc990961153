"""What lately happened to the cluster and to each partition, as the metadata log tells it.

Every node replays the same records, so each has the same history, back to its last snapshot.
"""

from collections import deque
from typing import NamedTuple

from floodmark.metadata import records
from floodmark.metadata.image import Image
from floodmark.metadata.records import MetadataRecord, Partition
from floodmark.protocol.ids import PartitionKey

CHANGES_PER_PARTITION = 16
CLUSTER_EVENTS = 500


class Change(NamedTuple):
    offset: int
    at_ms: int
    old: Partition | None
    new: Partition
    cause: MetadataRecord
    """The first record of the same decision."""


class ClusterEvent(NamedTuple):
    offset: int
    at_ms: int
    record: MetadataRecord


class History:
    def __init__(self) -> None:
        self.partitions: dict[PartitionKey, list[Change]] = {}
        self.cluster: deque[ClusterEvent] = deque(maxlen=CLUSTER_EVENTS)

    def note(self, image: Image, record: MetadataRecord, cause: MetadataRecord, at_ms: int) -> None:
        """Call before the image replays the record."""
        match record:
            case records.PartitionChanged(topic_id, index, new):
                changes = self.partitions.setdefault((topic_id, index), [])
                old = image.partition((topic_id, index))
                changes.append(Change(image.end_offset, at_ms, old, new, cause))
                if len(changes) > CHANGES_PER_PARTITION:
                    # However often the ISR changes, the election that stands is kept.
                    del changes[int(not any(map(_is_election, changes[1:])))]
            case records.TopicDeleted(topic_id):
                for index in range(len(image.topics[topic_id].partitions)):
                    self.partitions.pop((topic_id, index), None)
            case records.LeaderChanged() | records.BrokerChanged() | records.TopicCreated():
                self.cluster.append(ClusterEvent(image.end_offset, at_ms, record))


def _is_election(change: Change) -> bool:
    return change.old is None or change.old.leader != change.new.leader
