"""Runs one node as this process."""

import asyncio
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from floodmark.client.properties_files import read_properties
from floodmark.cluster.providers import with_provided_values
from floodmark.config.node import DEFAULT_LOG_DIR, NodeConfig
from floodmark.config.parsing import parse_node_config
from floodmark.errors import FloodmarkError, UsageError
from floodmark.node.node import Node
from floodmark.protocol import record_walk
from floodmark.runtime import real
from floodmark.runtime.real.collector import skip_old_objects
from floodmark.runtime.real.disk import MAX_OPEN_FILES
from floodmark.runtime.world import World
from floodmark.storage.directory import STAMP_FILE

logger = logging.getLogger(__name__)

WANTED_OPEN_FILES = (65_536, 10_240)
"""macOS may refuse more than the second, whatever its hard limit says."""
OWN_OPEN_FILES = 128
MIN_CONNECTIONS = 16
FIRST_DEFAULT_LOG_DIR = "/tmp/kafka-logs"
"""Where 0.1.0 kept the data of a node without log.dirs."""


def load_config(path: str, overrides: Mapping[str, str]) -> NodeConfig:
    values = with_provided_values(read_properties(path) | dict(overrides))
    config = parse_node_config(values)
    name = "log.dirs" if "log.dirs" in values or "log.dir" not in values else "log.dir"
    folders = {name: config.log_dirs if name in values else _default_log_dir()}
    if config.metadata_log_dir is not None:
        folders["metadata.log.dir"] = config.metadata_log_dir
    for setting, folder in folders.items():
        if "\0" in folder:
            raise UsageError(f"{setting} cannot hold a NUL character")
    return parse_node_config(values | {each: os.path.abspath(folders[each]) for each in folders})


def _default_log_dir() -> str:
    folder = os.path.expanduser(DEFAULT_LOG_DIR)
    if os.path.exists(f"{FIRST_DEFAULT_LOG_DIR}/{STAMP_FILE}") and not os.path.exists(folder):
        raise FloodmarkError(
            f"log.dirs is not set, and {FIRST_DEFAULT_LOG_DIR} holds a node's data: move that "
            f"folder to {folder}, or set log.dirs"
        )
    return folder


def serve(
    config: NodeConfig,
    supervise: Callable[[Node], None] | None = None,
    make_world: Callable[[], World] = real.real_world,
) -> None:
    """Return after a clean stop, which SIGINT or SIGTERM asks for."""
    logging.basicConfig(
        level=logging.INFO, format=f"%(asctime)s node {config.node_id} %(levelname)s %(message)s"
    )
    if record_walk.__file__.endswith(".py"):
        logger.warning("installed without a C compiler: checking records is far slower")
    if limit := raise_open_file_limit():
        logger.info("raised the limit on open files to %d", limit)
    config = _with_resolved_hosts(_within_the_open_files(config))
    world = make_world()
    _open_stores(world, config)
    skip_old_objects()
    # The event loop asks for the GIL after each system call, and a busy worker must soon give it.
    sys.setswitchinterval(0.0005)
    real.run(_run(Node(world, config), supervise))
    logger.info("stopped cleanly")


async def _run(node: Node, supervise: Callable[[Node], None] | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, node.stop)
    if supervise is not None:
        supervise(node)
    if node.config.metrics_listener is None:
        await node.run()
        return
    # Imported here, so that a node without metrics starts sooner.
    from floodmark.monitoring.endpoint import metrics_endpoint

    with metrics_endpoint(node, node.config.metrics_listener):
        await node.run()


def _open_stores(world: World, config: NodeConfig) -> None:
    """Fail first, lest the lines of a torn key be logged as unknown settings."""
    for each in config.listeners:
        if tls := config.security.serving(each.name).tls:
            world.network.secured(tls.tls())


def _with_resolved_hosts(config: NodeConfig) -> NodeConfig:
    """Connections are counted by address."""
    limits = []
    for each in config.max_connections_per_ip_overrides:
        try:
            found = socket.getaddrinfo(each.host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise UsageError(
                f"max.connections.per.ip.overrides has the unknown host {each.host}"
            ) from None
        limits += [each._replace(host=str(address[0])) for *_, address in found]
    return replace(config, max_connections_per_ip_overrides=tuple(limits))


def _within_the_open_files(config: NodeConfig) -> NodeConfig:
    """Connections must leave the segments their share, since a file that cannot open is fatal."""
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    spare = allowed - min(allowed // 2, MAX_OPEN_FILES) - OWN_OPEN_FILES
    room = max(spare // len(config.listeners), MIN_CONNECTIONS)
    if allowed == resource.RLIM_INFINITY or room >= config.max_connections:
        return config
    logger.info("the limit on open files leaves each listener %d connections", room)
    return replace(config, max_connections=room)


def raise_open_file_limit() -> int | None:
    """Return the new limit, if there is one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for maximum in WANTED_OPEN_FILES:
        if (
            0
            <= soft
            < (wanted := maximum if hard == resource.RLIM_INFINITY else min(hard, maximum))
        ):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return None
