"""`floodmark ingest`: files to a topic."""

import functools
from typing import Annotated

import typer

from floodmark.cli.options import (
    AsJson,
    BootstrapServer,
    CommandConfig,
    SchemaRegistry,
    ValueFormat,
    parse_pairs,
)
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
from floodmark.cli.pipeline.preview import print_preview
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import UsageError
from floodmark.pipeline.sources.files.options import (
    DateOrder,
    DecimalMark,
    FileOptions,
    Format,
    LastRow,
)
from floodmark.schemas.schema import ValueFormatName

_reading = functools.partial(typer.Option, rich_help_panel="Reading files")


def ingest(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="CSV, JSON, workbooks, Parquet and more: files, folders or patterns.",
        ),
    ],
    topic: Annotated[
        str | None, typer.Option("--topic", metavar="TOPIC", help="Created if it does not exist.")
    ] = None,
    preview: Annotated[
        bool,
        typer.Option("--preview", help="Show types, first rows and decisions, and write nothing."),
    ] = False,
    key: Key = None,
    as_table: AsTable = False,
    schema: Schema = None,
    partitions: Partitions = None,
    value_format: ValueFormat = ValueFormatName.JSON,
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
    quote: Annotated[
        str | None, _reading("--quote", help="Around a value, or none.", metavar="CHARACTER")
    ] = None,
    sheet: Annotated[
        str | None, _reading("--sheet", help="Of a workbook: its name or number.", metavar="SHEET")
    ] = None,
    header_row: Annotated[
        int | None,
        _reading(
            "--header-row", help="The row with the names; 0 for none.", metavar="NUMBER", min=0
        ),
    ] = None,
    last_row: Annotated[
        LastRow | None, _reading("--last-row", help="Settles whether it holds totals.")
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
    schema_registry: SchemaRegistry = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Write the rows of files to a topic exactly once, as a record each."""
    if topic is None and not preview:
        raise UsageError("give --topic, or --preview to see what the files hold")
    settings = parse_pairs("--conf", conf)
    needs_rejects(rejects, max_rejects)
    needs_checkpoint(checkpoint, {"--follow": follow, "--new-job": new_job})
    options = FileOptions(
        schema=schema,
        format=format,
        encoding=encoding,
        separator=separator,
        quote=quote,
        sheet=sheet,
        header_row=header_row,
        last_row=last_row,
        decimal_mark=decimal_mark,
        date_order=date_order,
        text_columns=tuple(text or ()),
    )
    with running_job(until_interrupted=follow and not preview) as progress:
        from floodmark.pipeline.jobs.ingest import IngestJob
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.sources.files.listing import check_local
        from floodmark.pipeline.spark.commands import command_session

        check_local(paths, format)
        if topic is None:
            target = Target(bootstrap_server, "", None, {}, None)
        else:
            target = Target.find(bootstrap_server, topic, partitions)
        target.write_as(value_format if topic else ValueFormatName.JSON)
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
            master, settings, progress, shared=shared_spark and (preview or not follow)
        ) as spark:
            shown = job.preview(spark, progress) if preview else None
            if shown is None:
                job.run(spark, progress)
    if shown is None:
        report(progress, f"topic {topic}", {"topic": target.name} if as_json else None)
    else:
        print_preview(shown, as_json=as_json)
