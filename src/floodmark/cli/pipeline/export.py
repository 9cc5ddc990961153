"""`floodmark export`: a topic to Parquet."""

from typing import Annotated

import typer

from floodmark.cli.options import (
    AsJson,
    BootstrapServer,
    CommandConfig,
    SchemaRegistry,
    Start,
    parse_pairs,
)
from floodmark.cli.pipeline.options import (
    AcceptLoss,
    CheckpointFolder,
    Follow,
    Group,
    Master,
    MaxRejects,
    NewJob,
    RejectsPlace,
    Schema,
    SharedSpark,
    SparkSettings,
    Types,
    needs_checkpoint,
    needs_rejects,
)
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS


def export(
    topic: Annotated[
        str, typer.Argument(metavar="TOPIC", help="A topic of JSON, Avro or Protobuf.")
    ],
    to: Annotated[str, typer.Option("--to", metavar="DIR", help="A new or empty folder.")],
    schema: Schema = None,
    types: Types = None,
    start: Start = None,
    partition_by: Annotated[
        list[str] | None,
        typer.Option("--partition-by", metavar="COLUMN", help="A folder for each of its values."),
    ] = None,
    checkpoint: CheckpointFolder = None,
    follow: Follow = False,
    new_job: NewJob = False,
    rejects: RejectsPlace = None,
    max_rejects: MaxRejects = None,
    group: Group = None,
    accept_loss: AcceptLoss = False,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    schema_registry: SchemaRegistry = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Write a topic's records to Parquet files exactly once."""
    settings = parse_pairs("--conf", conf)
    needs_rejects(rejects, max_rejects)
    needs_checkpoint(
        checkpoint,
        {
            "--follow": follow,
            "--new-job": new_job,
            "--group": group,
            "--accept-data-loss": accept_loss,
        },
    )
    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.export import ExportJob
        from floodmark.pipeline.spark.commands import command_session
        from floodmark.pipeline.topic import Topic

        job = ExportJob(
            Topic.existing(bootstrap_server, topic),
            to,
            schema=schema,
            types=types,
            start=start,
            max_rejects=max_rejects,
            partition_by=partition_by or (),
            rejects=rejects,
            checkpoint=checkpoint,
            follow=follow,
            new_job=new_job,
            group=group,
            accept_loss=accept_loss,
        )
        with command_session(
            master, settings, progress, shared=shared_spark and not follow
        ) as spark:
            job.run(spark, progress)
    report(progress, to, {"topic": topic, "folder": to} if as_json else None)
