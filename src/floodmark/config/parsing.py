"""Turns the text of a node's settings into a checked `NodeConfig`."""

from collections.abc import Mapping
from dataclasses import replace

from floodmark.config.client import check_protocol
from floodmark.config.node import OLDER_NAMES, NodeConfig
from floodmark.config.settings import (
    declared,
    parse_declared,
)
from floodmark.config.topic import TopicConfig
from floodmark.config.validation import check_coherent
from floodmark.errors import UsageError


def parse_node_config(given: Mapping[str, str]) -> NodeConfig:
    """Raise UsageError, naming the setting, if the node cannot run as described."""
    values = {new: given[old] for old, new in OLDER_NAMES.items() if old in given} | dict(given)
    for name in ("process.roles", "node.id", "controller.listener.names"):
        if not values.get(name, "").strip():
            raise UsageError(f"{name} is not set")
    config = NodeConfig(
        **parse_declared(NodeConfig, values),
        topic_defaults=TopicConfig().with_broker_settings(values),
        given=dict(given),
    )
    _check_voters(config)
    if "queued.max.request.bytes" not in given:
        most = max(config.queued_max_request_bytes, config.socket_request_max_bytes)
        config = replace(config, queued_max_request_bytes=most)
    config.topic_defaults.check_together()
    if "inter.broker.listener.name" not in given:
        protocol = check_protocol(
            "security.inter.broker.protocol", config.security_inter_broker_protocol
        )
        config = replace(config, inter_broker_listener_name=protocol)
    elif "security.inter.broker.protocol" in given:
        raise UsageError(
            "set inter.broker.listener.name or security.inter.broker.protocol, not both"
        )
    check_coherent(config, declared(NodeConfig))
    return config


def _check_voters(config: NodeConfig) -> None:
    voters = config.controller_quorum_voters
    if not voters and not config.controller_quorum_bootstrap_servers:
        raise UsageError(
            "neither controller.quorum.bootstrap.servers nor controller.quorum.voters is set"
        )
    if voters and config.is_controller != any(voter.node_id == config.node_id for voter in voters):
        must = "must" if config.is_controller else "must not"
        roles = ",".join(config.process_roles)
        raise UsageError(
            f"with process.roles={roles}, node.id {config.node_id} {must} be in "
            "controller.quorum.voters; a node that joins later sets only "
            "controller.quorum.bootstrap.servers"
        )
