"""Options that several commands share."""

from typing import Annotated

import typer

from floodmark.config.endpoints import SERVERS_VARIABLE
from floodmark.errors import UsageError

BootstrapServer = Annotated[
    str,
    typer.Option(
        "-b",
        "--bootstrap-server",
        envvar=SERVERS_VARIABLE,
        metavar="HOST:PORT,...",
        help="Brokers to connect to.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting, under its Kafka name."),
]


def parse_pairs(flag: str, pairs: list[str] | None) -> dict[str, str]:
    """Turn the values of a repeated NAME=VALUE option into a mapping."""
    parsed = {}
    for pair in pairs or ():
        name, separator, value = pair.partition("=")
        if not separator or not name.strip():
            raise UsageError(f"{flag} takes NAME=VALUE, not {pair!r}")
        parsed[name.strip()] = value
    return parsed
