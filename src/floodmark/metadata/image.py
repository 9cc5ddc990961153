"""The state of the cluster that the metadata log describes. Only `replay` changes it."""

from collections.abc import Iterator
from itertools import starmap
from typing import assert_never

from msgspec import Struct, field, structs

from floodmark.config.describe import Layers
from floodmark.config.group import GroupConfig
from floodmark.config.node import NodeConfig
from floodmark.config.topic import TopicConfig
from floodmark.errors import FloodmarkError
from floodmark.metadata import records
from floodmark.metadata.records import Broker, MetadataRecord, Partition, Voter
from floodmark.protocol.acls import Acl
from floodmark.protocol.credentials import Credential
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.quotas import Entity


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
    credentials: bool = False


class Image:
    def __init__(self, node: NodeConfig) -> None:
        self.end_offset = 0
        self.cluster_id: str | None = None
        self.metadata_version = 0
        self.voters: tuple[Voter, ...] = ()
        self.brokers: dict[int, Broker] = {}
        self.topics: dict[bytes, Topic] = {}
        self.topics_by_name: dict[str, Topic] = {}
        self.settings: dict[str, str] = {}
        self.broker_settings: dict[int, dict[str, str]] = {}
        self.next_producer_id = 0
        self.acls: dict[Acl, None] = {}
        self.acl_changes = 0
        """Rises whenever the ACLs may have changed."""
        self.credentials: dict[tuple[str, str], Credential] = {}
        """By user and mechanism."""
        self.quotas: dict[Entity, dict[str, float]] = {}
        self.group_settings: dict[str, dict[str, str]] = {}
        self._group_configs: dict[str | None, GroupConfig] = {}
        self.node = node
        """This node's settings, with those that were changed at run time."""
        self.node_file = node
        self._configs: dict[bytes, TopicConfig] = {}

    def empty(self) -> "Image":
        return Image(self.node_file)

    def copy(self) -> "Image":
        other = self.empty()
        other.become(self)
        return other

    def become(self, other: "Image") -> None:
        self.end_offset, self.voters = other.end_offset, other.voters
        self.cluster_id, self.metadata_version = other.cluster_id, other.metadata_version
        self.brokers, self.settings = dict(other.brokers), other.settings
        self.broker_settings = dict(other.broker_settings)
        self.next_producer_id = other.next_producer_id
        self.acls, self.credentials = dict(other.acls), dict(other.credentials)
        self.acl_changes += 1
        self.quotas, self.group_settings = dict(other.quotas), dict(other.group_settings)
        self._group_configs = {}
        self.topics, self.topics_by_name = {}, {}
        for topic in other.topics.values():
            self._add(structs.replace(topic, partitions=list(topic.partitions)))
        self._resolve_settings()

    def as_records(self) -> Iterator[MetadataRecord]:
        """Q9: yield records that build this image from nothing."""
        if self.cluster_id is not None:
            yield records.ClusterCreated(self.cluster_id, self.metadata_version)
        if self.voters:
            yield records.VotersChanged(self.voters)
        yield records.ClusterSettingsChanged(self.settings)
        yield records.ProducerIdsAllocated(self.next_producer_id)
        yield from map(records.AclCreated, self.acls)
        yield from (records.CredentialChanged(*key, each) for key, each in self.credentials.items())
        yield from starmap(records.QuotasChanged, self.quotas.items())
        yield from starmap(records.GroupSettingsChanged, self.group_settings.items())
        yield from map(records.BrokerRegistered, self.brokers.values())
        yield from starmap(records.BrokerSettingsChanged, self.broker_settings.items())
        for topic in self.topics.values():
            yield records.TopicCreated(topic.topic_id, topic.name, topic.settings)
            for index, partition in enumerate(topic.partitions):
                yield records.PartitionChanged(topic.topic_id, index, partition)

    @property
    def default_config(self) -> TopicConfig:
        return self.node.topic_defaults

    def setting_layers(self) -> Layers:
        own = self.broker_settings.get(self.node.node_id, {})
        return Layers(self.node_file, self.settings, own)

    def config_of(self, topic: Topic) -> TopicConfig:
        config = self._configs.get(topic.topic_id)
        if config is None:
            config = self.default_config.with_topic_settings(topic.settings)
            self._configs[topic.topic_id] = config
        return config

    def group_config(self, group_id: str) -> GroupConfig:
        key = group_id if group_id in self.group_settings else None
        if key not in self._group_configs:
            self._group_configs[key] = GroupConfig.of(
                self.node_file, self.group_settings.get(group_id, {})
            )
        return self._group_configs[key]

    def partition(self, key: PartitionKey) -> Partition | None:
        topic = self.topics.get(key[0])
        return topic.partitions[key[1]] if topic and 0 <= key[1] < len(topic.partitions) else None

    def find_partition(self, name: str, index: int) -> tuple[Topic, Partition]:
        """Refuse a partition that does not exist."""
        topic = self.topics_by_name.get(name)
        if topic is None or not 0 <= index < len(topic.partitions):
            missing = f"topic {name}" if topic is None else f"partition {name}-{index}"
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no {missing}.")
        return topic, topic.partitions[index]

    def all_partitions(self) -> Iterator[tuple[Topic, int, Partition]]:
        for topic in self.topics.values():
            for index, partition in enumerate(topic.partitions):
                yield topic, index, partition

    def partition_count(self) -> int:
        return sum(len(each.partitions) for each in self.topics.values())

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
            case records.VotersChanged(voters):
                self.voters = voters
            case records.ClusterCreated(cluster_id, metadata_version):
                self.cluster_id = cluster_id
                self._adopt_version(metadata_version)
            case records.MetadataVersionRaised(metadata_version):
                self._adopt_version(metadata_version)
            case records.BrokerUnregistered(broker_id):
                del self.brokers[broker_id]
                self.broker_settings.pop(broker_id, None)
                self._resolve_settings()
                changes.brokers[broker_id] = None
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
                self._resolve_settings()
                changes.settings = True
            case records.BrokerSettingsChanged(broker_id, settings):
                self.broker_settings[broker_id] = settings
                self._resolve_settings()
                changes.settings = True
            case records.TopicSettingsChanged(topic_id, settings):
                self.topics[topic_id].settings = settings
                self._configs.pop(topic_id, None)
                changes.settings = True
            case records.ProducerIdsAllocated(next_producer_id):
                self.next_producer_id = next_producer_id
            case records.AclCreated(acl):
                self.acls[acl] = None
                self.acl_changes += 1
            case records.AclDeleted(acl):
                del self.acls[acl]
                self.acl_changes += 1
            case records.CredentialChanged(user, mechanism, credential):
                changes.credentials = True
                self.credentials.pop((user, mechanism), None)
                if credential is not None:
                    self.credentials[user, mechanism] = credential
            case records.QuotasChanged(entity, quotas):
                self.quotas.pop(entity, None)
                self.quotas |= {entity: quotas} if quotas else {}
            case records.GroupSettingsChanged(group_id, settings):
                self._group_configs.pop(group_id, None)
                self.group_settings.pop(group_id, None)
                self.group_settings |= {group_id: settings} if settings else {}
            case _:
                assert_never(record)

    def _adopt_version(self, version: int) -> None:
        if version not in records.METADATA_VERSIONS:
            raise FloodmarkError(
                f"the cluster is at metadata version {version}, and this Floodmark speaks "
                f"{records.METADATA_VERSIONS[0]} to {records.METADATA_VERSIONS[-1]}: upgrade it"
            )
        self.metadata_version = version

    def _resolve_settings(self) -> None:
        own = self.broker_settings.get(self.node.node_id, {})
        self.node = self.node_file.with_dynamic_settings(self.settings | own)
        self._configs.clear()

    def _add(self, topic: Topic) -> None:
        self.topics[topic.topic_id] = self.topics_by_name[topic.name] = topic
