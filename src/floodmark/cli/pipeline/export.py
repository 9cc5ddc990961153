"""`floodmark export`: a topic to Parquet files, or to a Delta or Iceberg table."""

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
    Catalog,
    CheckpointFolder,
    Follow,
    Group,
    Master,
    MaxRejects,
    NewJob,
    OutputAs,
    PartitionBy,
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
from floodmark.errors import UsageError
from floodmark.pipeline.output_formats import ChangeFormat, output_format


def export(
    topic: Annotated[
        str, typer.Argument(metavar="TOPIC", help="A topic of JSON, Avro or Protobuf.")
    ],
    to: Annotated[
        str | None, typer.Option("--to", metavar="DIR", help="A new or empty folder, or a table's.")
    ] = None,
    format: OutputAs = None,
    catalog: Catalog = None,
    table: Annotated[
        str | None,
        typer.Option("--table", metavar="NS.NAME", help="In the catalog, instead of --to."),
    ] = None,
    upsert: Annotated[
        bool | None,
        typer.Option(
            "--upsert/--no-upsert",
            help="Keep only each key's last row.",
            show_default="for a compacted topic, and with --cdc",
        ),
    ] = None,
    cdc: Annotated[
        ChangeFormat | None, typer.Option("--cdc", help="The values are change events.")
    ] = None,
    schema: Schema = None,
    types: Types = None,
    start: Start = None,
    partition_by: PartitionBy = None,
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
    """Write a topic's records to Parquet files, or to a Delta or Iceberg table, exactly once."""
    if (to is None) == (table is None) or (table is not None and catalog is None):
        raise UsageError("give --to DIR, or else --catalog NAME --table NS.NAME")
    name, format = to or table or "", output_format(format, catalog)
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
            name,
            format=format,
            catalog=catalog,
            partition_by=partition_by or (),
            upsert=upsert,
            cdc=cdc,
            schema=schema,
            types=types,
            start=start,
            max_rejects=max_rejects,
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
    report(
        progress,
        name,
        {"topic": topic, "table" if catalog else "folder": name} if as_json else None,
    )
