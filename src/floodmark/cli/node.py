"""`floodmark node`."""

from typing import Annotated

import typer

from floodmark.cli.options import Overrides, parse_pairs


def node(
    file: Annotated[
        str, typer.Argument(metavar="FILE.properties", help="Settings, as for Apache Kafka.")
    ],
    overrides: Overrides = None,
) -> None:
    """Run one node, until Ctrl-C or SIGTERM."""
    from floodmark.cluster.serving import load_config, serve

    serve(load_config(file, parse_pairs("--set", overrides)))
