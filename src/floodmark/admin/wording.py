"""Brokers, counts and commands, as messages name them."""

import shlex
from collections.abc import Iterable

from floodmark.client.connections import Connections
from floodmark.client.properties_files import command_config
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import FloodmarkError


def unknown_broker(broker_id: int, known: Iterable[int]) -> FloodmarkError:
    return FloodmarkError(f"there is no broker {broker_id}: the cluster has {brokers_text(known)}")


def brokers_text(broker_ids: Iterable[int], joint: str = "and") -> str:
    *others, last = [str(each) for each in sorted(broker_ids)] or [""]
    if others:
        return f"brokers {', '.join(others)} {joint} {last}"
    return f"broker {last}" if last else "no broker"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def command_options(connections: Connections) -> str:
    """Return what a command must end with, to reach the cluster as these connections do."""
    servers, file = connections.bootstrap_servers, command_config()
    options = [] if servers == DEFAULT_SERVERS else ["-b", servers]
    options += ["--command-config", file] if file else []
    return "".join(f" {shlex.quote(each)}" for each in options)
