"""The settings of each node in a cluster on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from floodmark.cluster.ports import LOOPBACK
from floodmark.cluster.providers import with_provided_values
from floodmark.config.client import check_protocol
from floodmark.config.node import OLDER_NAMES
from floodmark.config.parsing import parse_node_config
from floodmark.errors import UsageError

MAX_BROKERS = 100
PROTOCOL = "security.inter.broker.protocol"
PER_NODE = (
    *OLDER_NAMES,
    *(
        "node.id",
        "process.roles",
        "log.dirs",
        "metadata.log.dir",
        "listeners",
        "advertised.listeners",
    ),
    *("controller.listener.names", "controller.quorum.voters", "inter.broker.listener.name"),
)


def check_size(brokers: int, controllers: int) -> None:
    for name, count in (("brokers", brokers), ("controllers", controllers)):
        if not isinstance(count, int) or not 1 <= count <= MAX_BROKERS:
            raise UsageError(f"{name} must be from 1 to {MAX_BROKERS}, not {count!r}")


def default_minimum(brokers: int) -> int:
    return min(2, brokers)


def node_settings(
    directory: Path,
    broker_ports: Sequence[int],
    voter_ports: Sequence[int],
    overrides: Mapping[str, str],
) -> dict[int, dict[str, str]]:
    """Number the nodes from 1. The first ones are the brokers, and the first ones vote."""
    for name in PER_NODE:
        if name in overrides:
            raise UsageError(f"{name} is set for each node of a local cluster, and cannot be given")
    if "," in str(directory):
        raise UsageError(f"{directory} has a comma, which log.dirs would read as two directories")
    brokers, voters = dict(enumerate(broker_ports, 1)), dict(enumerate(voter_ports, 1))
    protocol = check_protocol(PROTOCOL, overrides.get(PROTOCOL, "PLAINTEXT"))
    shared = {
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(
            f"{each}@{LOOPBACK}:{voters[each]}" for each in voters
        ),
        "default.replication.factor": str(min(3, len(brokers))),
        "offsets.topic.replication.factor": str(min(3, len(brokers))),
        "transaction.state.log.replication.factor": str(min(3, len(brokers))),
        "min.insync.replicas": str(default_minimum(len(brokers))),
        **overrides,
    }
    if protocol != "PLAINTEXT":
        shared.setdefault("listener.security.protocol.map", f"CONTROLLER:{protocol}")
    if mechanism := overrides.get("sasl.mechanism.inter.broker.protocol"):
        shared.setdefault("sasl.mechanism.controller.protocol", mechanism)
    nodes = {}
    for node_id in sorted(brokers.keys() | voters.keys()):
        roles = {}
        if node_id in brokers:
            roles["broker"] = f"{protocol}://{LOOPBACK}:{brokers[node_id]}"
        if node_id in voters:
            roles["controller"] = f"CONTROLLER://{LOOPBACK}:{voters[node_id]}"
        nodes[node_id] = {
            "node.id": str(node_id),
            "process.roles": ",".join(roles),
            "listeners": ",".join(roles.values()),
            "log.dirs": str(directory / f"node-{node_id}"),
            **shared,
        }
        config = parse_node_config(with_provided_values(nodes[node_id]))
        if first := config.metrics_listener:
            own = first._replace(port=first.port + node_id - 1)
            nodes[node_id]["metrics.listener"] = str(own)
        if config.ignored:
            raise UsageError(f"{config.ignored[0]} is not a setting that Floodmark has")
    return nodes
