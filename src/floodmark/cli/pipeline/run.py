"""`floodmark run`: a user's PySpark job."""

import os
import runpy
import signal
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from floodmark.cli.options import BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline.options import Master, SparkSettings
from floodmark.config.client import COMMAND_CONFIG_VARIABLE
from floodmark.config.endpoints import DEFAULT_SERVERS, SERVERS_VARIABLE
from floodmark.errors import FloodmarkError


def run(
    job: Annotated[Path, typer.Argument(metavar="JOB.py", help="A PySpark program.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]")] = None,
    temporary: Annotated[
        bool, typer.Option("--temporary", help="Give it three brokers that end with it.")
    ] = False,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    master: Master = None,
    conf: SparkSettings = None,
) -> None:
    """Run a PySpark job with Spark's Kafka connector in place."""
    settings = parse_pairs("--conf", conf)
    if not job.is_file():
        raise FloodmarkError(f"there is no file {job}")
    from floodmark.cluster.cluster import Cluster
    from floodmark.pipeline.spark.launch import own_spark
    from floodmark.pipeline.spark.settings import FOR_PROGRAMS

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    folder = str(job.resolve().parent)
    try:
        with ExitStack() as held:
            if temporary:
                os.environ.pop(COMMAND_CONFIG_VARIABLE, None)
                bootstrap_server = held.enter_context(Cluster()).bootstrap_servers
            os.environ[SERVERS_VARIABLE] = bootstrap_server
            # Local tasks import the job's neighbours, as the job does.
            paths = [folder, os.environ.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
            held.enter_context(own_spark(master, FOR_PROGRAMS | settings))
            sys.path.insert(0, folder)
            sys.argv = [str(job), *(arguments or ())]
            _run_as_main(job)
    except KeyboardInterrupt:
        raise FloodmarkError("interrupted") from None


def _run_as_main(job: Path) -> None:
    try:
        runpy.run_path(str(job), run_name="__main__")
    except FloodmarkError:
        raise
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(job):
            frames = frames.tb_next
        # While the JVM lives: the text of one of Spark's errors is fetched from it.
        traceback.print_exception(type(error), error, frames)
        raise typer.Exit(1) from None
