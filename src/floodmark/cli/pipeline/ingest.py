"""`floodmark ingest`: files to a topic."""

import functools
from typing import Annotated

import typer

from floodmark.cli.options import AsJson, BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline.options import (
    AsTable,
    CheckpointFolder,
    Follow,
    Key,
    Master,
    MaxRejects,
    NewJob,
    Partitions,
    RejectsPlace,
    Schema,
    SharedSpark,
    SparkSettings,
    needs_checkpoint,
    needs_rejects,
)
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark, FileOptions, Format

_reading = functools.partial(typer.Option, rich_help_panel="Reading files")


def ingest(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="CSV, TSV, JSON or Parquet: files, folders or patterns."
        ),
    ],
    topic: Annotated[
        str, typer.Option("--topic", metavar="TOPIC", help="Created if it does not exist.")
    ],
    key: Key = None,
    as_table: AsTable = False,
    schema: Schema = None,
    partitions: Partitions = None,
    checkpoint: CheckpointFolder = None,
    follow: Follow = False,
    new_job: NewJob = False,
    rejects: RejectsPlace = None,
    max_rejects: MaxRejects = None,
    format: Annotated[
        Format | None, _reading("--format", help="Instead of the name's ending.")
    ] = None,
    encoding: Annotated[
        str | None, _reading("--encoding", help="Such as windows-1250.", metavar="NAME")
    ] = None,
    separator: Annotated[
        str | None, _reading("--separator", help="Between a row's values.", metavar="CHARACTER")
    ] = None,
    header_row: Annotated[
        int | None,
        _reading("--header-row", help="The row with the names.", metavar="NUMBER", min=1),
    ] = None,
    decimal_mark: Annotated[
        DecimalMark | None, _reading("--decimal-mark", help="Settles what 1.234 means.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, _reading("--date-order", help="Settles what 03/04/2024 means.")
    ] = None,
    text: Annotated[
        list[str] | None, _reading("--text", help="A column to keep as written.", metavar="COLUMN")
    ] = None,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Write the rows of files to a topic exactly once, one JSON object a record."""
    settings = parse_pairs("--conf", conf)
    needs_rejects(rejects, max_rejects)
    needs_checkpoint(checkpoint, {"--follow": follow, "--new-job": new_job})
    options = FileOptions(
        schema=schema,
        format=format,
        encoding=encoding,
        separator=separator,
        header_row=header_row,
        decimal_mark=decimal_mark,
        date_order=date_order,
        text_columns=tuple(text or ()),
    )
    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.ingest import IngestJob
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.sources.files.listing import check_local
        from floodmark.pipeline.spark.commands import command_session

        check_local(paths, format)
        target = Target.find(bootstrap_server, topic, partitions)
        if as_table:
            target.make_table(required=True)
        job = IngestJob(
            paths,
            target,
            options,
            key or (),
            max_rejects=max_rejects,
            checkpoint=checkpoint,
            rejects=rejects,
            follow=follow,
            new_job=new_job,
        )
        with command_session(
            master, settings, progress, shared=shared_spark and not follow
        ) as spark:
            job.run(spark, progress)
    report(progress, f"topic {topic}", {"topic": topic} if as_json else None)
