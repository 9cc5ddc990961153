"""The `floodmark` command."""

import sys

import typer

from floodmark.cli.audit import audit
from floodmark.cli.export import export
from floodmark.cli.ingest import ingest
from floodmark.cli.node import node
from floodmark.cli.run import run
from floodmark.cli.sim import sim
from floodmark.cli.sql import sql
from floodmark.cli.tables import printable
from floodmark.cli.up import up
from floodmark.errors import FloodmarkError, UsageError

app = typer.Typer(
    help="A Kafka-compatible replicated log, with a Spark pipeline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(up)
app.command()(node)
app.command()(ingest)
app.command()(sql)
app.command()(export)
app.command()(run)
app.command()(audit)
app.command()(sim)


def main() -> None:
    try:
        app(prog_name="floodmark")
    except FloodmarkError as error:
        print(f"floodmark: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
