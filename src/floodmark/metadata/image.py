"""The state of the cluster that the metadata log describes. Only `replay` changes it."""

from collections.abc import Iterator
from typing import assert_never

from msgspec import Struct, field, structs

from floodmark.config.topic import TopicConfig
from floodmark.metadata import records
from floodmark.metadata.records import Broker, MetadataRecord, Partition
from floodmark.protocol.ids import PartitionKey


class Topic(Struct):
    topic_id: bytes
    name: str
    settings: dict[str, str]
    partitions: list[Partition]


class Changes(Struct):
    """What a series of records touched."""

    partitions: dict[PartitionKey, None] = field(default_factory=dict)
    brokers: dict[int, None] = field(default_factory=dict)
    settings: bool = False
    new_controller: bool = False


class Image:
    def __init__(self, node_defaults: TopicConfig) -> None:
        self.end_offset = 0
        self.cluster_id: str | None = None
        self.metadata_version = 0
        self.brokers: dict[int, Broker] = {}
        self.topics: dict[bytes, Topic] = {}
        self.topics_by_name: dict[str, Topic] = {}
        self.settings: dict[str, str] = {}
        self.next_producer_id = 0
        self._node_defaults = node_defaults
        self._configs: dict[bytes, TopicConfig] = {}

    def copy(self) -> "Image":
        other = Image(self._node_defaults)
        other.end_offset = self.end_offset
        other.cluster_id, other.metadata_version = self.cluster_id, self.metadata_version
        other.brokers, other.settings = dict(self.brokers), self.settings
        other.next_producer_id = self.next_producer_id
        for topic in self.topics.values():
            other._add(structs.replace(topic, partitions=list(topic.partitions)))
        return other

    @property
    def default_config(self) -> TopicConfig:
        return self._node_defaults.with_broker_settings(self.settings)

    def config_of(self, topic: Topic) -> TopicConfig:
        config = self._configs.get(topic.topic_id)
        if config is None:
            config = self.default_config.with_topic_settings(topic.settings)
            self._configs[topic.topic_id] = config
        return config

    def partition(self, key: PartitionKey) -> Partition | None:
        topic = self.topics.get(key[0])
        return topic.partitions[key[1]] if topic and 0 <= key[1] < len(topic.partitions) else None

    def all_partitions(self) -> Iterator[tuple[Topic, int, Partition]]:
        for topic in self.topics.values():
            for index, partition in enumerate(topic.partitions):
                yield topic, index, partition

    def active_brokers(self) -> frozenset[int]:
        return frozenset(each.broker_id for each in self.brokers.values() if each.active)

    def is_active(self, broker_id: int, broker_epoch: int) -> bool:
        broker = self.brokers.get(broker_id)
        return broker is not None and broker.epoch == broker_epoch and broker.active

    def replay(self, record: MetadataRecord, changes: Changes) -> None:
        """Apply the log's next record. Controllers, brokers and recovery share this path."""
        self.end_offset += 1
        match record:
            case records.PartitionChanged(topic_id, index, partition):
                self.topics[topic_id].partitions[index : index + 1] = [partition]
                changes.partitions[topic_id, index] = None
            case records.LeaderChanged():
                changes.new_controller = True
            case records.ClusterCreated(cluster_id, metadata_version):
                self.cluster_id, self.metadata_version = cluster_id, metadata_version
            case records.BrokerRegistered(broker):
                self.brokers[broker.broker_id] = broker
                changes.brokers[broker.broker_id] = None
            case records.BrokerChanged(broker_id, fenced, shutting_down):
                self.brokers[broker_id] = structs.replace(
                    self.brokers[broker_id], fenced=fenced, shutting_down=shutting_down
                )
                changes.brokers[broker_id] = None
            case records.TopicCreated(topic_id, name, settings):
                self._add(Topic(topic_id, name, settings, []))
            case records.TopicDeleted(topic_id):
                topic = self.topics.pop(topic_id)
                del self.topics_by_name[topic.name]
                self._configs.pop(topic_id, None)
                for index in range(len(topic.partitions)):
                    changes.partitions[topic_id, index] = None
            case records.ClusterSettingsChanged(settings):
                self.settings = settings
                self._configs.clear()
                changes.settings = True
            case records.ProducerIdsAllocated(next_producer_id):
                self.next_producer_id = next_producer_id
            case _:
                assert_never(record)

    def _add(self, topic: Topic) -> None:
        self.topics[topic.topic_id] = self.topics_by_name[topic.name] = topic
