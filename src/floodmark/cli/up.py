"""`floodmark up`."""

import json
import shlex
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.options import AsJson, Overrides, parse_pairs
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.cluster.faults import Faults
    from floodmark.cluster.local import LocalNodes

VOTER_PORT_DISTANCE = 100
CONSOLE_PORT_DISTANCE = 200
WATCH_INTERVAL = 0.1


def up(
    brokers: Annotated[
        int | None,
        typer.Option(help="How many brokers to run.", show_default="as last time, else 3"),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            help="The first broker's port; the others follow.",
            show_default="as last time, else 9092",
        ),
    ] = None,
    data_dir: Annotated[Path, typer.Option(help="Where the data is kept.")] = Path(
        "floodmark-data"
    ),
    registry_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The Schema Registry's.", show_default="8081, or else a free one"
        ),
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run a cluster on this machine, until Ctrl-C or SIGTERM. Its data and options are kept."""
    from floodmark.cluster.faults import Faults
    from floodmark.cluster.layout import check_size
    from floodmark.cluster.local import LocalNodes
    from floodmark.cluster.options import choose_options, keep_options

    options = choose_options(data_dir, brokers, port, parse_pairs("--set", overrides))
    brokers, port, voters = options.brokers, options.port, options.voters
    check_size(brokers, voters)
    if not 1 <= port <= (highest := 65536 - VOTER_PORT_DISTANCE - voters):
        raise UsageError(f"--port must be from 1 to {highest}, not {port}")
    nodes = LocalNodes(
        data_dir,
        range(port, port + brokers),
        range(port + VOTER_PORT_DISTANCE, port + VOTER_PORT_DISTANCE + voters),
        options.settings,
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with nodes, ExitStack() as held:
            keep_options(data_dir, options)
            faults = Faults(nodes)
            # Never released: no button may start a node while the others stop.
            held.callback(faults.lock.acquire)
            console = _open_console(faults, port + CONSOLE_PORT_DISTANCE, held)
            _announce(nodes, console, _open_registry(nodes, registry_port, held), as_json)
            _watch(faults)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)


def _open_console(faults: "Faults", port: int, held: ExitStack) -> str:
    from floodmark.console.server import serve_console

    admin = held.enter_context(faults.nodes.admin())
    try:
        return held.enter_context(serve_console(admin, port if port < 65536 else 0, faults))
    except FloodmarkError:
        return held.enter_context(serve_console(admin, 0, faults))


def _open_registry(nodes: "LocalNodes", port: int | None, held: ExitStack) -> str | None:
    from floodmark.cluster.ports import LOOPBACK
    from floodmark.registry.server import DEFAULT_PORT, serve_registry
    from floodmark.runtime.real.asgi import PortInUse
    from floodmark.runtime.world import Address

    admin = held.enter_context(nodes.admin())
    try:
        return held.enter_context(
            serve_registry(admin, Address(LOOPBACK, DEFAULT_PORT if port is None else port))
        )
    except (PortInUse, UsageError) as error:
        if port is not None:
            raise
        if isinstance(error, PortInUse):
            return held.enter_context(serve_registry(admin, Address(LOOPBACK, 0)))
        print(f"There is no Schema Registry: {error}.", file=sys.stderr)
        return None


def _announce(nodes: "LocalNodes", console: str, registry: str | None, as_json: bool) -> None:
    members = [
        {"id": node_id, "address": address, "pid": nodes.processes[node_id].process.pid}
        for node_id, address in nodes.addresses.items()
    ]
    if as_json:
        summary = {"bootstrap_servers": nodes.bootstrap_servers, "data_dir": str(nodes.directory)}
        served = {"console": console, "schema_registry": registry}
        print(json.dumps({**summary, "brokers": members, **served}), flush=True)
        return
    print(f"Floodmark is up at {nodes.bootstrap_servers}")
    for member in members:
        print("  broker {id}  {address}  pid {pid}".format(**member))
    print(f"The console is at {console}")
    if registry is not None:
        print(f"The Schema Registry is at {registry}")
    print(f"Data and logs are in {nodes.directory}. Ctrl-C stops it.", flush=True)


def _watch(faults: "Faults") -> None:
    """Users kill nodes on purpose, so the others go on."""
    nodes, reported = faults.nodes, set()
    # The console can restore what it has broken, so it stays even if no node does.
    while nodes.running() or faults.journal:
        with faults.lock:
            down = [each for each in nodes.processes.values() if not each.running]
            for each in down:
                each.hear_out()
        for each in down:
            if each not in reported:
                reported.add(each)
                print(
                    f"Node {each.node_id} is down: {each.cause_of_exit}\n"
                    "  To start it again, use the console, or: "
                    f"floodmark node {shlex.quote(str(each.properties))}",
                    file=sys.stderr,
                )
        time.sleep(WATCH_INTERVAL)
    raise FloodmarkError(f"every node is down: see the logs in {nodes.directory}")
