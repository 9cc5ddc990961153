"""A topic's settings: its own, else the cluster's, else the node's file's, else the default."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from floodmark.config.settings import (
    LONG_MAX,
    Parser,
    Value,
    boolean,
    declared,
    fraction,
    integer,
    list_of,
    long,
    one_of,
    parse_declared,
    parse_value,
    render,
    setting,
    text_list,
)
from floodmark.errors import UsageError

MINUTE, HOUR = 60_000, 3_600_000
UNLIMITED = -1
_TIERS = "tiered storage"
MIN_INSYNC_REPLICAS = "min.insync.replicas"


def _throttled_replicas(text: str) -> tuple[str, ...]:
    items = text_list(text)
    if items != ("*",) and not all(re.fullmatch(r"[0-9]{1,9}:[0-9]{1,9}", each) for each in items):
        raise ValueError("it must be * or a list of PARTITION:BROKER")
    return items


def _gzip_level(text: str) -> int:
    return -1 if text == "-1" else int(integer(1, 9)(text))


def _only(default: Value, parse: Parser, feature: str) -> Value:
    """Tools copy a topic's whole list of settings, so Kafka's default must be taken."""

    def parse_default(text: str) -> Value:
        if parse(text) != default:
            raise ValueError(f"Floodmark lacks {feature}, and takes only {render(default)}")
        return default

    return setting(default, parse_default, broker=None, version=2, kind_from=parse)


@dataclass(frozen=True, slots=True)
class TopicConfig:
    """`broker` names a setting's broker-wide form where that differs, and is None without one.

    `version` is the metadata version from which every node knows the setting.
    """

    cleanup_policy: tuple[str, ...] = setting(
        ("delete",), list_of(one_of("delete", "compact")), broker="log.cleanup.policy"
    )
    compression_gzip_level: int = setting(-1, _gzip_level, version=2)
    compression_lz4_level: int = setting(9, integer(1, 17), version=2)
    compression_zstd_level: int = setting(3, integer(-131_072, 22), version=2)
    compression_type: str = setting(
        "producer", one_of("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")
    )
    delete_retention_ms: int = setting(24 * HOUR, long(0), broker="log.cleaner.delete.retention.ms")
    errors_deadletterqueue_group_enable: bool = setting(False, boolean, broker=None, version=2)
    file_delete_delay_ms: int = setting(
        60_000, long(0), broker="log.segment.delete.delay.ms", version=2
    )
    flush_messages: int = setting(LONG_MAX, long(1), broker="log.flush.interval.messages")
    flush_ms: int = setting(LONG_MAX, long(0), broker="log.flush.interval.ms")
    follower_replication_throttled_replicas: tuple[str, ...] = setting(
        (), _throttled_replicas, broker=None
    )
    index_interval_bytes: int = setting(4096, integer(0), broker="log.index.interval.bytes")
    leader_replication_throttled_replicas: tuple[str, ...] = setting(
        (), _throttled_replicas, broker=None
    )
    local_retention_bytes: int = _only(-2, long(-2), _TIERS)
    local_retention_ms: int = _only(-2, long(-2), _TIERS)
    max_compaction_lag_ms: int = setting(
        LONG_MAX, long(1), broker="log.cleaner.max.compaction.lag.ms"
    )
    max_message_bytes: int = setting(1_048_588, integer(0), broker="message.max.bytes")
    message_timestamp_after_max_ms: int = setting(
        HOUR, long(0), broker="log.message.timestamp.after.max.ms"
    )
    message_timestamp_before_max_ms: int = setting(
        LONG_MAX, long(0), broker="log.message.timestamp.before.max.ms"
    )
    message_timestamp_type: str = setting(
        "CreateTime", one_of("CreateTime", "LogAppendTime"), broker="log.message.timestamp.type"
    )
    min_cleanable_dirty_ratio: float = setting(
        0.5, fraction, broker="log.cleaner.min.cleanable.ratio"
    )
    min_compaction_lag_ms: int = setting(0, long(0), broker="log.cleaner.min.compaction.lag.ms")
    min_insync_replicas: int = setting(1, integer(1))
    preallocate: bool = setting(False, boolean, broker="log.preallocate", version=2)
    remote_copy_lag_bytes: int = _only(-1, long(-1), _TIERS)
    remote_copy_lag_ms: int = _only(0, long(-1), _TIERS)
    remote_log_copy_disable: bool = _only(False, boolean, _TIERS)
    remote_log_delete_on_disable: bool = _only(False, boolean, _TIERS)
    remote_storage_enable: bool = _only(False, boolean, _TIERS)
    retention_bytes: int = setting(UNLIMITED, long(UNLIMITED), broker="log.retention.bytes")
    retention_ms: int = setting(168 * HOUR, long(UNLIMITED), broker="log.retention.ms")
    segment_bytes: int = setting(1024**3, integer(1024), broker="log.segment.bytes")
    segment_index_bytes: int = setting(10 * 1024**2, integer(4), broker="log.index.size.max.bytes")
    segment_jitter_ms: int = setting(0, long(0), broker="log.roll.jitter.ms")
    segment_ms: int = setting(168 * HOUR, long(1), broker="log.roll.ms")
    unclean_leader_election_enable: bool = setting(False, boolean)
    unclean_recovery_strategy: str | None = setting(None, one_of("Balanced", "Aggressive", "None"))

    @property
    def recovery_strategy(self) -> str:
        """When the controller may compare logs to find a leader (E5)."""
        implied = "Aggressive" if self.unclean_leader_election_enable else "Balanced"
        return self.unclean_recovery_strategy or implied

    def with_topic_settings(self, values: Mapping[str, str]) -> "TopicConfig":
        for name in values:
            if name not in declared(TopicConfig):
                raise UsageError(f"{name} is not a topic setting that Floodmark has")
        return replace(self, **parse_declared(TopicConfig, values)) if values else self

    def check_together(self) -> None:
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise UsageError("min.compaction.lag.ms must not exceed max.compaction.lag.ms")

    def with_broker_settings(self, values: Mapping[str, str]) -> "TopicConfig":
        """Apply the broker-wide forms among `values`, ignoring all other settings."""
        changes = {}
        for name, (topic_name, unit) in BROKER_FORMS.items():
            if name in values:
                each = declared(TopicConfig)[topic_name]
                value = parse_value(name, each.metadata["parse"], values[name])
                changes[each.name] = value * unit if unit > 1 and value > 0 else value
        if changes.get("retention_ms") == 0:
            raise UsageError("log.retention.ms, .minutes or .hours must be at least 1, or -1")
        return replace(self, **changes) if changes else self


BROKER_FORMS: dict[str, tuple[str, int]] = {
    # Coarser units come first, so that a finer one wins.
    "log.roll.hours": ("segment.ms", HOUR),
    "log.roll.jitter.hours": ("segment.jitter.ms", HOUR),
    "log.flush.scheduler.interval.ms": ("flush.ms", 1),
    "log.retention.hours": ("retention.ms", HOUR),
    "log.retention.minutes": ("retention.ms", MINUTE),
    **{
        each.metadata.get("broker", name): (name, 1)
        for name, each in declared(TopicConfig).items()
        if each.metadata.get("broker", name)
    },
}
"""Broker setting -> the topic setting whose default it gives, and the factor between them."""
