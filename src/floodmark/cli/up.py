"""`floodmark up`."""

import json
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.options import AsJson, Overrides, parse_pairs
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.cluster.local import LocalNodes

VOTER_PORT_DISTANCE = 100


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
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run a cluster on this machine, until Ctrl-C or SIGTERM. Its data and options are kept."""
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
        with nodes:
            keep_options(data_dir, options)
            _announce(nodes, as_json)
            _watch(nodes)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)


def _announce(nodes: "LocalNodes", as_json: bool) -> None:
    members = [
        {"id": node_id, "address": address, "pid": nodes.processes[node_id].process.pid}
        for node_id, address in nodes.addresses.items()
    ]
    if as_json:
        summary = {"bootstrap_servers": nodes.bootstrap_servers, "data_dir": str(nodes.directory)}
        print(json.dumps({**summary, "brokers": members}), flush=True)
        return
    print(f"Floodmark is up at {nodes.bootstrap_servers}")
    for member in members:
        print("  broker {id}  {address}  pid {pid}".format(**member))
    print(f"Data and logs are in {nodes.directory}. Ctrl-C stops it.", flush=True)


def _watch(nodes: "LocalNodes") -> None:
    """Users kill nodes on purpose, so the others go on."""
    from floodmark.cluster.process import wait_until

    watched = list(nodes.processes.values())
    while watched:
        wait_until(watched, lambda: any(each.ended for each in watched), timeout=3600)
        for each in [each for each in watched if each.ended]:
            watched.remove(each)
            print(
                f"Node {each.node_id} is down: {each.cause_of_exit}\n"
                f"  To start it again: floodmark node {shlex.quote(str(each.properties))}",
                file=sys.stderr,
            )
    raise FloodmarkError("every node is down")
