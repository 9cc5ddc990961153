"""The `floodmark` command."""

import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from floodmark.cli.examples import add_examples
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

NEEDS_SPARK = (
    "this command needs PySpark, which floodmark-light leaves out. In a clone, run: "
    "pip uninstall floodmark-light && pip install ."
)

app = typer.Typer(
    help="A Kafka-compatible replicated log, with a Spark pipeline. Begin with: floodmark up",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Rich's table of options would cut long names short, and give each flag a type.
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
RUNNING = (up, node, registry, sim)
PIPELINE = (ingest, sql, export, replay, run, audit)
OPERATING = (status, explain, console, produce, consume, elect, upgrade)
for function in (*RUNNING, *PIPELINE, *OPERATING):
    app.command()(function)
for name, family in {
    "topics": topics,
    "groups": groups,
    "schemas": schemas,
    "reassign": reassign,
    "users": users,
    "acls": acls,
    "quotas": quotas,
    "quorum": quorum,
    "spark": spark,
}.items():
    app.add_typer(family, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import packages_distributions, version

        print(f"floodmark {version(packages_distributions()['floodmark'][0])}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    command = typer.main.get_command(app)
    add_examples(command)
    try:
        command(prog_name="floodmark")
    except ModuleNotFoundError:
        if find_spec("pyspark") is not None:
            raise
        sys.exit(f"floodmark: {NEEDS_SPARK}")
    except FloodmarkError as error:
        print(f"floodmark: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
