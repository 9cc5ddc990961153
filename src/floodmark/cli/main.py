"""The `floodmark` command."""

import sys
from typing import Annotated

import typer

from floodmark.cli.node import node
from floodmark.cli.operating.acls import acls
from floodmark.cli.operating.console import console
from floodmark.cli.operating.consume import consume
from floodmark.cli.operating.elect import elect
from floodmark.cli.operating.explain import explain
from floodmark.cli.operating.groups import groups
from floodmark.cli.operating.produce import produce
from floodmark.cli.operating.quorum import quorum, upgrade
from floodmark.cli.operating.quotas import quotas
from floodmark.cli.operating.reassign import reassign
from floodmark.cli.operating.schemas import schemas
from floodmark.cli.operating.status import status
from floodmark.cli.operating.topics import topics
from floodmark.cli.operating.users import users
from floodmark.cli.pipeline.audit import audit
from floodmark.cli.pipeline.export import export
from floodmark.cli.pipeline.ingest import ingest
from floodmark.cli.pipeline.replay import replay
from floodmark.cli.pipeline.run import run
from floodmark.cli.pipeline.spark import spark
from floodmark.cli.pipeline.sql import sql
from floodmark.cli.registry import registry
from floodmark.cli.sim import sim
from floodmark.cli.tables import printable
from floodmark.cli.up import up
from floodmark.errors import FloodmarkError, UsageError

app = typer.Typer(
    help="A Kafka-compatible replicated log, with a Spark pipeline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (up, node, registry, sim):
    app.command(rich_help_panel="Run")(command)
for job in (ingest, sql, export, replay, run, audit):
    app.command(rich_help_panel="Pipeline")(job)
app.add_typer(spark, name="spark", rich_help_panel="Pipeline")
for action in (status, explain, console, produce, consume, elect, upgrade):
    app.command(rich_help_panel="Operate")(action)
for name, family in {
    "topics": topics,
    "groups": groups,
    "schemas": schemas,
    "reassign": reassign,
    "users": users,
    "acls": acls,
    "quotas": quotas,
    "quorum": quorum,
}.items():
    app.add_typer(family, name=name, rich_help_panel="Operate")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"floodmark {version('floodmark')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="floodmark")
    except FloodmarkError as error:
        print(f"floodmark: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
