"""A group's settings: its own, else those of the node's file, else the default."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from floodmark.config.node import NodeConfig
from floodmark.config.settings import boolean, declared, integer, one_of, parse_declared, setting
from floodmark.errors import UsageError

BY_DURATION = "by_duration:"
_DURATION = re.compile(
    r"P(?=.)(?:([0-9]{1,9})D)?(?:T(?=.)(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,9}(?:\.[0-9]+)?)S)?)?",
    re.IGNORECASE,
)


def duration_ms(reset: str) -> int:
    """Return the length of `by_duration:PT1H` and the like."""
    if not reset.startswith(BY_DURATION) or not (
        parts := _DURATION.fullmatch(reset[len(BY_DURATION) :])
    ):
        raise ValueError("it must be earliest, latest, or by_duration: and a time such as PT1H")
    seconds = zip(parts.groups(0), (86_400, 3600, 60, 1), strict=True)
    return round(1000 * sum(float(count) * unit for count, unit in seconds))


def _reset(text: str) -> str:
    if text not in ("earliest", "latest"):
        duration_ms(text)
    return text


@dataclass(frozen=True, slots=True)
class GroupConfig:
    """For a `bounded` setting, the node's `group.` forms give its default and limits."""

    consumer_heartbeat_interval_ms: int = setting(5000, integer(1), bounded=True)
    consumer_session_timeout_ms: int = setting(45_000, integer(1), bounded=True)
    errors_deadletterqueue_copy_record_enable: bool = setting(False, boolean)
    errors_deadletterqueue_topic_name: str = setting("", str)
    share_auto_offset_reset: str = setting("latest", _reset)
    share_delivery_count_limit: int = setting(5, integer(2), bounded=True)
    share_heartbeat_interval_ms: int = setting(5000, integer(1), bounded=True)
    share_isolation_level: str = setting(
        "read_uncommitted", one_of("read_committed", "read_uncommitted")
    )
    share_partition_max_record_locks: int = setting(2000, integer(100), bounded=True)
    share_record_lock_duration_ms: int = setting(30_000, integer(1000), bounded=True)
    share_renew_acknowledge_enable: bool = setting(True, boolean)
    share_session_timeout_ms: int = setting(45_000, integer(1), bounded=True)

    @classmethod
    def of(cls, node: NodeConfig, own: Mapping[str, str]) -> Self:
        bounded = (
            each.name for each in declared(GroupConfig).values() if "bounded" in each.metadata
        )
        defaults = cls(**{name: getattr(node, f"group_{name}") for name in bounded})
        return replace(defaults, **parse_declared(cls, own))


def check_group_settings(node: NodeConfig, own: Mapping[str, str]) -> None:
    config = GroupConfig.of(node, own)
    for name in own:
        if (field := declared(GroupConfig).get(name)) is None:
            raise UsageError(f"{name} is not a group setting that Floodmark has")
        if "bounded" in field.metadata:
            kind, rest = field.name.split("_", 1)
            least, most = (getattr(node, f"group_{kind}_{each}_{rest}") for each in ("min", "max"))
            if not least <= getattr(config, field.name) <= most:
                raise UsageError(
                    f"{name} must be from {least} to {most}, as the brokers' settings allow"
                )
    for kind in ("consumer", "share"):
        if getattr(config, f"{kind}_heartbeat_interval_ms") >= getattr(
            config, f"{kind}_session_timeout_ms"
        ):
            raise UsageError(
                f"{kind}.heartbeat.interval.ms must be below {kind}.session.timeout.ms"
            )
    if config.errors_deadletterqueue_topic_name.startswith("__"):
        raise UsageError("errors.deadletterqueue.topic.name cannot begin with __")
