"""Checks that a node's settings, each of which is valid, also make sense together."""

from collections.abc import Mapping

from floodmark.config.node import NodeConfig
from floodmark.config.security import ANONYMOUS, STANDARD_AUTHORIZER
from floodmark.errors import UsageError


def check_coherent(config: NodeConfig, declared: Mapping[str, object]) -> None:
    _check_security(config, declared)
    _check_listeners(config)
    if 0 <= config.queued_max_request_bytes < config.socket_request_max_bytes:
        raise UsageError("queued.max.request.bytes must be -1, or socket.request.max.bytes or more")
    if not (config.max_connections_per_ip or config.max_connections_per_ip_overrides):
        raise UsageError(
            "max.connections.per.ip can be 0 only with max.connections.per.ip.overrides"
        )
    if config.replica_fetch_wait_max_ms > config.replica_lag_time_max_ms:
        raise UsageError("replica.fetch.wait.max.ms must not exceed replica.lag.time.max.ms")
    if config.broker_heartbeat_interval_ms >= config.broker_session_timeout_ms:
        raise UsageError("broker.heartbeat.interval.ms must be below broker.session.timeout.ms")
    for kind, interval, timeout in (
        (
            "consumer",
            config.group_consumer_heartbeat_interval_ms,
            config.group_consumer_session_timeout_ms,
        ),
        ("share", config.group_share_heartbeat_interval_ms, config.group_share_session_timeout_ms),
    ):
        if interval >= timeout:
            raise UsageError(
                f"group.{kind}.heartbeat.interval.ms must be below group.{kind}.session.timeout.ms"
            )
    if not config.group_consumer_assignors:
        raise UsageError("group.consumer.assignors cannot be empty")


def _check_security(config: NodeConfig, declared: Mapping[str, object]) -> None:
    security = config.security
    security.check_known(declared)
    serving = {each.name: security.serving(each.name) for each in config.listeners}
    as_client = {config.controller_listener_names[0]: config.to_voters}
    if config.reaches_brokers:
        as_client[config.inter_broker_listener_name] = config.to_brokers
    if config.super_users and not config.authorizer_class_name:
        raise UsageError(
            f"super.users has no effect without authorizer.class.name={STANDARD_AUTHORIZER}"
        )
    for each in config.super_principals:
        if not each.startswith("User:") or ",User:" in each.replace(" ", ""):
            raise UsageError(f"super.users takes User:NAME;User:NAME, not {each!r}")
    asks = any(each.tls and each.tls.ssl_client_auth != "none" for each in serving.values())
    if config.given.get("ssl.client.auth", "").strip().lower() not in ("", "none") and not asks:
        raise UsageError(
            "ssl.client.auth applies to no listener: one with SASL_SSL takes it only as "
            "listener.name.NAME.ssl.client.auth"
        )
    for name, client in as_client.items():
        if (
            (login := client.login)
            and name in serving
            and login.mechanism not in serving[name].passwords
        ):
            raise UsageError(
                f"nodes use {login.mechanism}, which sasl.enabled.mechanisms of {name} lacks"
            )
        # The ACLs are in the metadata, which an empty node has yet to fetch.
        principal = f"User:{login.user}" if login else ANONYMOUS
        by_certificate = client.tls is not None and login is None
        if (
            config.authorizer_class_name
            and name in serving
            and not by_certificate
            and principal not in config.super_principals
        ):
            advice = "" if login else ", unless you give that listener SASL or certificates"
            raise UsageError(
                f"nodes reach listener {name} as {principal}, which super.users must list{advice}"
            )


def _check_listeners(config: NodeConfig) -> None:
    for role, needed, present in (
        ("controller", config.is_controller, config.controller_listeners),
        ("broker", config.is_broker, config.broker_listeners),
    ):
        if needed and not present:
            raise UsageError(f"listeners has none for the {role} role in process.roles")
        if present and not needed:
            raise UsageError(f"listeners has {present[0]}, but process.roles lacks {role}")
    names = [each.name for each in config.broker_listeners]
    if config.is_broker and config.inter_broker_listener_name not in names:
        raise UsageError(f"inter.broker.listener.name must be one of {', '.join(names)}")
    for each in config.advertised_listeners:
        if each.name not in names and each.name not in config.controller_listener_names:
            raise UsageError(f"advertised.listeners has {each.name}, which listeners lacks")
    for each in config.advertised:
        if each.address.host in ("0.0.0.0", "::"):
            raise UsageError(f"clients cannot connect to {each}: set advertised.listeners")
