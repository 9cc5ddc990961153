"""One node's settings, with Apache Kafka's names and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from floodmark.config.client import ClientSecurity
from floodmark.config.endpoints import (
    Endpoint,
    HostLimit,
    Voter,
    optional_address,
    parse_addresses,
    parse_endpoints,
    parse_host_limits,
    parse_voters,
)
from floodmark.config.security import (
    STANDARD_AUTHORIZER,
    SecuritySettings,
    is_security_setting,
)
from floodmark.config.settings import (
    INT_MAX,
    LONG_MAX,
    boolean,
    declared,
    integer,
    list_of,
    long,
    one_of,
    optional_text,
    parse_declared,
    setting,
    text_list,
)
from floodmark.config.topic import BROKER_FORMS, TopicConfig
from floodmark.errors import UsageError
from floodmark.runtime.world import Address

MEBIBYTE = 1024 * 1024
RACK_AWARE_SELECTOR = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
DEFAULT_LOG_DIR = "~/.local/share/floodmark/logs"
"""Kafka's default is under /tmp, which many systems empty at each start."""
OLDER_NAMES = {"broker.id": "node.id", "log.dir": "log.dirs"}


def _roles(text: str) -> tuple[str, ...]:
    roles = text_list(text)
    if not roles or not set(roles) <= {"broker", "controller"}:
        raise ValueError("it must be broker, controller or broker,controller")
    return roles


def _one_directory(text: str) -> str:
    if len(text_list(text)) != 1:
        raise ValueError("a node takes exactly one directory")
    return text_list(text)[0]


def _selector(text: str) -> str | None:
    if text not in ("", RACK_AWARE_SELECTOR):
        raise ValueError(f"the only selector is {RACK_AWARE_SELECTOR}")
    return text or None


def _authorizer(text: str) -> str | None:
    if text not in ("", STANDARD_AUTHORIZER):
        raise ValueError(f"the only authorizer is {STANDARD_AUTHORIZER}")
    return text or None


def _names(text: str) -> tuple[str, ...]:
    return text_list(text.upper())


@dataclass(frozen=True, slots=True)
class NodeConfig:
    node_id: int = setting(-1, integer(0))
    process_roles: tuple[str, ...] = setting((), _roles)
    log_dirs: str = setting(DEFAULT_LOG_DIR, _one_directory)
    metadata_log_dir: str | None = setting(None, optional_text)
    log_sync_before_commit: bool = setting(True, boolean)
    broker_rack: str | None = setting(None, optional_text)

    listeners: tuple[Endpoint, ...] = setting(parse_endpoints("PLAINTEXT://:9092"), parse_endpoints)
    advertised_listeners: tuple[Endpoint, ...] = setting((), parse_endpoints)
    controller_listener_names: tuple[str, ...] = setting((), _names)
    inter_broker_listener_name: str = setting("PLAINTEXT", str.upper)
    security_inter_broker_protocol: str = setting("PLAINTEXT", str.upper)
    listener_security_protocol_map: tuple[str, ...] = setting((), _names)
    metrics_listener: Address | None = setting(None, optional_address)

    sasl_mechanism_inter_broker_protocol: str | None = setting(None, optional_text)
    sasl_mechanism_controller_protocol: str | None = setting(None, optional_text)
    connection_failed_authentication_delay_ms: int = setting(100, integer(0))
    authorizer_class_name: str | None = setting(None, _authorizer)
    super_users: str | None = setting(None, optional_text)
    allow_everyone_if_no_acl_found: bool = setting(False, boolean)

    socket_request_max_bytes: int = setting(100 * MEBIBYTE, integer(1))
    sasl_server_max_receive_size: int = setting(MEBIBYTE // 2, integer(1))
    queued_max_request_bytes: int = setting(512 * MEBIBYTE, long(-1))
    max_connections: int = setting(20_000, integer(1))
    max_connections_per_ip: int = setting(INT_MAX, integer(0))
    max_connections_per_ip_overrides: tuple[HostLimit, ...] = setting((), parse_host_limits)
    connections_max_idle_ms: int = setting(600_000, long(-1))
    max_partitions: int = setting(100_000, integer(1))
    max_groups_per_partition: int = setting(20_000, integer(1))
    max_transactional_ids_per_partition: int = setting(20_000, integer(1))
    max_producers_per_partition: int = setting(250_000, integer(1))

    controller_quorum_voters: tuple[Voter, ...] = setting((), parse_voters)
    controller_quorum_bootstrap_servers: tuple[Address, ...] = setting((), parse_addresses)
    controller_quorum_election_timeout_ms: int = setting(1000, integer(1))
    controller_quorum_fetch_timeout_ms: int = setting(2000, integer(1))
    controller_quorum_request_timeout_ms: int = setting(2000, integer(1))
    controller_quorum_unclean_recovery_enable: bool = setting(False, boolean)
    broker_heartbeat_interval_ms: int = setting(2000, integer(1))
    broker_session_timeout_ms: int = setting(9000, integer(1))
    metadata_log_max_record_bytes_between_snapshots: int = setting(20 * MEBIBYTE, long(1))
    metadata_log_max_snapshot_interval_ms: int = setting(3_600_000, long(0))
    metadata_log_segment_bytes: int = setting(8 * MEBIBYTE, integer(1024))
    auto_leader_rebalance_enable: bool = setting(True, boolean)
    leader_imbalance_check_interval_seconds: int = setting(300, long(1))

    auto_create_topics_enable: bool = setting(True, boolean)
    delete_topic_enable: bool = setting(True, boolean)
    default_replication_factor: int = setting(1, integer(1, 32767))
    log_cleaner_backoff_ms: int = setting(15_000, long(1))
    log_cleaner_dedupe_buffer_size: int = setting(128 * MEBIBYTE, long(1))
    log_retention_check_interval_ms: int = setting(300_000, long(1))
    log_scrub_bytes_per_second: int = setting(4 * MEBIBYTE, long(1))
    log_scrub_interval_ms: int = setting(30_000, long(1))
    num_partitions: int = setting(1, integer(1))
    producer_id_expiration_ms: int = setting(86_400_000, integer(1))
    producer_id_expiration_check_interval_ms: int = setting(600_000, integer(1))

    group_initial_rebalance_delay_ms: int = setting(3000, integer(0))
    group_min_session_timeout_ms: int = setting(6000, integer(0))
    group_max_session_timeout_ms: int = setting(1_800_000, integer(1))
    group_max_size: int = setting(INT_MAX, integer(1))
    group_consumer_assignors: tuple[str, ...] = setting(
        ("uniform", "range"), list_of(one_of("uniform", "range"))
    )
    group_consumer_heartbeat_interval_ms: int = setting(5000, integer(1))
    group_consumer_session_timeout_ms: int = setting(45_000, integer(1))
    group_consumer_migration_policy: str = setting(
        "bidirectional",
        lambda text: one_of("bidirectional", "upgrade", "downgrade", "disabled")(text.lower()),
    )
    group_consumer_max_size: int = setting(INT_MAX, integer(1))
    group_consumer_min_heartbeat_interval_ms: int = setting(5000, integer(1))
    group_consumer_max_heartbeat_interval_ms: int = setting(15_000, integer(1))
    group_consumer_min_session_timeout_ms: int = setting(45_000, integer(1))
    group_consumer_max_session_timeout_ms: int = setting(60_000, integer(1))
    group_share_delivery_count_limit: int = setting(5, integer(2, 10))
    group_share_min_delivery_count_limit: int = setting(2, integer(2, 5))
    group_share_max_delivery_count_limit: int = setting(10, integer(5, 25))
    group_share_heartbeat_interval_ms: int = setting(5000, integer(1))
    group_share_min_heartbeat_interval_ms: int = setting(5000, integer(1))
    group_share_max_heartbeat_interval_ms: int = setting(15_000, integer(1))
    group_share_partition_max_record_locks: int = setting(2000, integer(100, 10_000))
    group_share_min_partition_max_record_locks: int = setting(100, integer(100, 2000))
    group_share_max_partition_max_record_locks: int = setting(4000, integer(2000, 10_000))
    group_share_record_lock_duration_ms: int = setting(30_000, integer(1000, 3_600_000))
    group_share_min_record_lock_duration_ms: int = setting(15_000, integer(1000, 30_000))
    group_share_max_record_lock_duration_ms: int = setting(60_000, integer(30_000, 3_600_000))
    group_share_session_timeout_ms: int = setting(45_000, integer(1))
    group_share_min_session_timeout_ms: int = setting(45_000, integer(1))
    group_share_max_session_timeout_ms: int = setting(60_000, integer(1))
    group_share_max_share_sessions: int = setting(2000, integer(1))
    group_share_max_size: int = setting(200, integer(1, 1000))
    errors_deadletterqueue_topic_name_prefix: str = setting("dlq.", str)
    offset_metadata_max_bytes: int = setting(4096, integer(0, 32767))
    offsets_commit_timeout_ms: int = setting(5000, integer(1))
    offsets_retention_minutes: int = setting(10_080, integer(1))
    offsets_retention_check_interval_ms: int = setting(600_000, long(1))
    offsets_topic_num_partitions: int = setting(50, integer(1))
    offsets_topic_replication_factor: int = setting(3, integer(1, 32767))
    offsets_topic_segment_bytes: int = setting(100 * MEBIBYTE, integer(1024))

    transaction_max_timeout_ms: int = setting(900_000, integer(1))
    transaction_abort_timed_out_transaction_cleanup_interval_ms: int = setting(10_000, integer(1))
    transaction_remove_expired_transaction_cleanup_interval_ms: int = setting(3_600_000, integer(1))
    transactional_id_expiration_ms: int = setting(604_800_000, integer(1))
    transaction_state_log_min_isr: int = setting(2, integer(1))
    transaction_state_log_num_partitions: int = setting(50, integer(1))
    transaction_state_log_replication_factor: int = setting(3, integer(1, 32767))
    transaction_state_log_segment_bytes: int = setting(100 * MEBIBYTE, integer(1024))

    fetch_max_bytes: int = setting(55 * MEBIBYTE, integer(1024))
    max_incremental_fetch_session_cache_slots: int = setting(1000, integer(0))
    num_replica_fetchers: int = setting(1, integer(1))
    replica_fetch_backoff_ms: int = setting(1000, integer(0))
    replica_fetch_max_bytes: int = setting(MEBIBYTE, integer(0))
    replica_fetch_min_bytes: int = setting(1, integer(1))
    replica_fetch_response_max_bytes: int = setting(10 * MEBIBYTE, integer(0))
    replica_fetch_wait_max_ms: int = setting(500, integer(0))
    replica_high_watermark_checkpoint_interval_ms: int = setting(5000, long(1))
    replica_lag_time_max_ms: int = setting(30_000, long(1))
    replica_selector_class: str | None = setting(None, _selector)
    replica_socket_timeout_ms: int = setting(30_000, integer(1))
    follower_replication_throttled_rate: int = setting(LONG_MAX, long(0), dynamic=True)
    leader_replication_throttled_rate: int = setting(LONG_MAX, long(0), dynamic=True)

    brokers_fail_apart: bool = False
    """Each broker without a rack counts as one of its own. Only a `Cluster` sets this."""
    topic_defaults: TopicConfig = field(default_factory=TopicConfig)
    given: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The settings as they were written."""

    @property
    def is_broker(self) -> bool:
        return "broker" in self.process_roles

    @property
    def is_controller(self) -> bool:
        return "controller" in self.process_roles

    @property
    def broker_listeners(self) -> list[Endpoint]:
        return [each for each in self.listeners if each.name not in self.controller_listener_names]

    @property
    def controller_listeners(self) -> list[Endpoint]:
        return [each for each in self.listeners if each.name in self.controller_listener_names]

    @property
    def advertised(self) -> list[Endpoint]:
        """The broker's listeners as others reach them. An empty host means this machine's name."""
        stated = {each.name: each for each in self.advertised_listeners}
        return [stated.get(each.name, each) for each in self.broker_listeners]

    @property
    def security(self) -> SecuritySettings:
        return SecuritySettings(
            self.given,
            self.listener_security_protocol_map,
            [each.name for each in self.listeners],
            self.controller_listener_names,
        )

    @property
    def reaches_brokers(self) -> bool:
        """A controller need not have a login for the brokers. It then goes by heartbeats alone."""
        try:
            return self.to_brokers is not None
        except UsageError:
            if self.is_broker:
                raise
            return False

    @property
    def to_brokers(self) -> ClientSecurity:
        setting = "sasl.mechanism.inter.broker.protocol"
        mechanism = self.sasl_mechanism_inter_broker_protocol
        return self.security.as_client(self.inter_broker_listener_name, setting, mechanism)

    @property
    def to_voters(self) -> ClientSecurity:
        setting = "sasl.mechanism.controller.protocol"
        mechanism = self.sasl_mechanism_controller_protocol
        return self.security.as_client(self.controller_listener_names[0], setting, mechanism)

    @property
    def super_principals(self) -> frozenset[str]:
        return frozenset(filter(None, map(str.strip, (self.super_users or "").split(";"))))

    def with_dynamic_settings(self, values: Mapping[str, str]) -> "NodeConfig":
        return replace(
            self,
            **parse_declared(NodeConfig, values),
            topic_defaults=self.topic_defaults.with_broker_settings(values),
        )

    @property
    def ignored(self) -> list[str]:
        known = declared(NodeConfig).keys() | BROKER_FORMS.keys() | OLDER_NAMES.keys()
        return sorted(name for name in self.given.keys() - known if not is_security_setting(name))


DYNAMIC_SETTINGS = frozenset(
    [name for name, each in declared(NodeConfig).items() if each.metadata.get("dynamic")]
    + [name for name, (_, unit) in BROKER_FORMS.items() if unit == 1]
)
"""The broker settings that can be changed while the cluster runs."""
