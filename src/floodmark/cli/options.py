"""Options that several commands share."""

import os
from typing import Annotated

import typer

from floodmark.config.client import COMMAND_CONFIG_VARIABLE
from floodmark.config.endpoints import REGISTRY_VARIABLE, SERVERS_VARIABLE
from floodmark.errors import UsageError
from floodmark.schemas.schema import ValueFormatName


def _use_command_config(path: str | None) -> None:
    """The environment carries it to every connection, and to a job that `run` starts."""
    if path:
        os.environ[COMMAND_CONFIG_VARIABLE] = os.path.abspath(path)


def _use_schema_registry(url: str | None) -> str | None:
    if url:
        os.environ[REGISTRY_VARIABLE] = url
    return url


SchemaRegistry = Annotated[
    str | None,
    typer.Option(
        "--schema-registry",
        envvar=REGISTRY_VARIABLE,
        callback=_use_schema_registry,
        metavar="URL",
        help="Where the schemas are.",
        show_default="in the cluster",
    ),
]
ValueFormat = Annotated[
    ValueFormatName, typer.Option("--value-format", help="All but json register a schema.")
]
CommandConfig = Annotated[
    str | None,
    typer.Option(
        envvar=COMMAND_CONFIG_VARIABLE,
        callback=_use_command_config,
        metavar="FILE",
        help="A Java client's properties, for a secured cluster.",
    ),
]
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
Start = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="TIME|OFFSET",
        help="Begin at this offset in each partition, or at a time such as 2026-01-31T08:00 (UTC).",
    ),
]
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
