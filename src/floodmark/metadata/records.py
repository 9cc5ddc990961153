"""The records of the metadata log. Each is stored as one JSON value in an ordinary batch."""

from typing import TypeAlias

from msgspec import Struct, json

from floodmark.protocol.acls import Acl
from floodmark.protocol.credentials import Credential
from floodmark.protocol.quotas import Entity
from floodmark.protocol.schema import ZERO_ID
from floodmark.runtime.world import Address

METADATA_VERSIONS = range(1, 3)
"""Q15: the versions of these records, and of the requests between nodes, that this code speaks.

Version 2 has quotas, group settings, share groups, voters and more topic settings.
"""
METADATA_VERSION_FEATURE = "floodmark.metadata.version"
NO_LEADER = -1
GONE, SILENT, RETIRED = "gone", "silent", "retired"
DAMAGED, DISK_FULL = "damaged", "disk full"


class Partition(Struct, frozen=True, omit_defaults=True, gc=False):
    replicas: tuple[int, ...]
    leader: int
    isr: tuple[int, ...]
    leader_epoch: int = 0
    partition_epoch: int = 0
    elr: tuple[int, ...] = ()
    """Eligible leader replicas: out of the ISR, yet known to hold every committed record."""
    last_known_elr: tuple[int, ...] = ()
    """Replicas that were eligible until they restarted uncleanly."""
    recovering: bool = False
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    original: tuple[int, ...] = ()
    """During a reassignment, the replicas before it, in their order of preference."""

    @property
    def is_reassigning(self) -> bool:
        return bool(self.adding or self.removing)

    def required_in_sync(self, min_insync_replicas: int) -> int:
        return min(min_insync_replicas, len(self.replicas) - len(self.adding))


class Broker(Struct, frozen=True, omit_defaults=True):
    broker_id: int
    incarnation: bytes
    epoch: int
    endpoints: dict[str, Address]
    """By listener name. The first is the one that other nodes use."""
    metadata_versions: tuple[int, int]
    """The oldest and the newest that it speaks."""
    rack: str | None = None
    fenced: bool = True
    shutting_down: bool = False

    @property
    def active(self) -> bool:
        return not self.fenced and not self.shutting_down

    @property
    def peer_address(self) -> Address:
        return next(iter(self.endpoints.values()))


class Voter(Struct, frozen=True, omit_defaults=True):
    node_id: int
    address: Address
    directory_id: bytes = ZERO_ID
    """Of the disk that an added voter keeps its votes on."""

    @property
    def is_founder(self) -> bool:
        return self.directory_id == ZERO_ID


class _Record(Struct, frozen=True, tag=True):
    pass


class LeaderChanged(_Record, frozen=True):
    leader: int


class VotersChanged(_Record, frozen=True):
    """All of the voters. Unlike any other record, it takes effect before it is committed."""

    voters: tuple[Voter, ...]


class ClusterCreated(_Record, frozen=True):
    cluster_id: str
    metadata_version: int


class MetadataVersionRaised(_Record, frozen=True):
    metadata_version: int


class BrokerRegistered(_Record, frozen=True):
    broker: Broker


class BrokerChanged(_Record, frozen=True):
    broker_id: int
    fenced: bool
    shutting_down: bool
    cause: str = ""
    """GONE, SILENT or RETIRED, for a broker that did not ask to stop. It only explains."""


class BrokerUnregistered(_Record, frozen=True):
    broker_id: int


class TopicCreated(_Record, frozen=True):
    topic_id: bytes
    name: str
    settings: dict[str, str]


class TopicDeleted(_Record, frozen=True):
    topic_id: bytes


class PartitionChanged(_Record, frozen=True, omit_defaults=True):
    """The partition's whole new state. The next unused index creates one."""

    topic_id: bytes
    index: int
    partition: Partition
    cause: str = ""
    """DAMAGED or DISK_FULL, for a replica that asked to step down. It only explains."""


class ClusterSettingsChanged(_Record, frozen=True):
    """All cluster-wide defaults, replacing the earlier ones."""

    settings: dict[str, str]


class BrokerSettingsChanged(_Record, frozen=True):
    broker_id: int
    settings: dict[str, str]


class TopicSettingsChanged(_Record, frozen=True):
    topic_id: bytes
    settings: dict[str, str]


class ProducerIdsAllocated(_Record, frozen=True):
    next_producer_id: int


class AclCreated(_Record, frozen=True):
    acl: Acl


class AclDeleted(_Record, frozen=True):
    acl: Acl


class CredentialChanged(_Record, frozen=True):
    user: str
    mechanism: str
    credential: Credential | None


class QuotasChanged(_Record, frozen=True):
    """All of an entity's quotas, replacing the earlier ones."""

    entity: Entity
    quotas: dict[str, float]


class GroupSettingsChanged(_Record, frozen=True):
    group_id: str
    settings: dict[str, str]


MetadataRecord: TypeAlias = (
    LeaderChanged
    | VotersChanged
    | ClusterCreated
    | MetadataVersionRaised
    | BrokerRegistered
    | BrokerUnregistered
    | BrokerChanged
    | TopicCreated
    | TopicDeleted
    | PartitionChanged
    | ClusterSettingsChanged
    | BrokerSettingsChanged
    | TopicSettingsChanged
    | ProducerIdsAllocated
    | AclCreated
    | AclDeleted
    | CredentialChanged
    | QuotasChanged
    | GroupSettingsChanged
)

_DECODER: "json.Decoder[MetadataRecord]" = json.Decoder(MetadataRecord)


def encode_record(record: MetadataRecord) -> bytes:
    return json.encode(record)


def decode_record(value: bytes) -> MetadataRecord:
    return _DECODER.decode(value)
