"""`floodmark replay`: rejected records back into a topic."""

from typing import Annotated

import typer

from floodmark.cli.options import AsJson, BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline.options import (
    CheckpointFolder,
    Master,
    NewJob,
    SharedSpark,
    SparkSettings,
    needs_checkpoint,
)
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS


def replay(
    rejects: Annotated[str, typer.Argument(metavar="DIR|topic:NAME", help="What --rejects wrote.")],
    topic: Annotated[
        str, typer.Option("--topic", metavar="TOPIC", help="Created if it does not exist.")
    ],
    checkpoint: CheckpointFolder = None,
    new_job: NewJob = False,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Write rejected records to a topic again, each as it was or as its text has been mended."""
    settings = parse_pairs("--conf", conf)
    needs_checkpoint(checkpoint, {"--new-job": new_job})
    with running_job() as progress:
        from floodmark.pipeline.jobs.replay import ReplayJob
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.spark.commands import command_session

        target = Target.find(bootstrap_server, topic)
        with command_session(master, settings, progress, shared=shared_spark) as spark:
            ReplayJob(rejects, target, checkpoint=checkpoint, new_job=new_job).run(spark, progress)
    report(progress, f"topic {topic}", {"topic": topic} if as_json else None)
