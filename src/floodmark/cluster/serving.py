"""Runs one node as this process."""

import asyncio
import gc
import logging
import os
import resource
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress

from floodmark.config.node import NodeConfig, parse_node_config
from floodmark.config.properties import parse_properties
from floodmark.errors import UsageError
from floodmark.node.node import Node
from floodmark.protocol import record_walk
from floodmark.runtime import real
from floodmark.runtime.world import World

logger = logging.getLogger(__name__)

WANTED_OPEN_FILES = 65_536


def load_config(path: str, overrides: Mapping[str, str]) -> NodeConfig:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            values = parse_properties(file.read()) | dict(overrides)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    config = parse_node_config(values)
    if "\0" in config.log_dirs:
        raise UsageError("log.dirs cannot hold a NUL character")
    name = "log.dirs" if "log.dirs" in values or "log.dir" not in values else "log.dir"
    return parse_node_config(values | {name: os.path.abspath(config.log_dirs)})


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
    # Modules live for ever, and a collection that walks them all would stall the event loop.
    gc.freeze()
    real.run(_run(Node(make_world(), config), supervise))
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


def raise_open_file_limit() -> int | None:
    """Return the new limit, if there is one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, WANTED_OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
    return None
