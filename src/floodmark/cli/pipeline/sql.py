"""`floodmark sql`: a query over topics."""

import enum
import re
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.options import (
    AsJson,
    BootstrapServer,
    CommandConfig,
    SchemaRegistry,
    Start,
    ValueFormat,
    parse_pairs,
)
from floodmark.cli.pipeline.options import (
    AcceptLoss,
    AsTable,
    Catalog,
    CheckpointFolder,
    Follow,
    Group,
    Key,
    Master,
    MaxRejects,
    NewJob,
    OutputAs,
    PartitionBy,
    Partitions,
    RejectsPlace,
    SharedSpark,
    SparkSettings,
    needs_checkpoint,
    needs_rejects,
)
from floodmark.cli.pipeline.prompt import prompt
from floodmark.cli.pipeline.results import QueryPrinter
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import UsageError
from floodmark.pipeline.output_formats import output_format
from floodmark.schemas.schema import ValueFormatName

if TYPE_CHECKING:
    from floodmark.pipeline.jobs.sql.job import SqlJob
    from floodmark.pipeline.progress import Progress
    from floodmark.pipeline.spark.commands import SparkSession


class OutputMode(enum.StrEnum):
    APPEND = "append"
    UPDATE = "update"
    COMPLETE = "complete"


def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="[QUERY]", help="Spark SQL. Topics are tables.", show_default="a prompt"
        ),
    ] = None,
    into: Annotated[
        str | None, typer.Option("--into", metavar="TOPIC", help="Write the result there.")
    ] = None,
    to: Annotated[
        str | None,
        typer.Option("--to", metavar="DIR", help="Or to this folder; with --catalog, to NS.NAME."),
    ] = None,
    format: OutputAs = None,
    catalog: Catalog = None,
    partition_by: PartitionBy = None,
    key: Key = None,
    as_table: AsTable = False,
    deleted: Annotated[
        str | None,
        typer.Option("--deleted", metavar="COLUMN", help="Where this is true, delete the key."),
    ] = None,
    timestamp: Annotated[
        str | None, typer.Option("--timestamp", metavar="COLUMN", help="The records' time.")
    ] = None,
    partitions: Partitions = None,
    value_format: ValueFormat = ValueFormatName.JSON,
    schema: Annotated[
        list[str] | None,
        typer.Option(
            "--schema",
            metavar="[TOPIC=]DDL",
            help="A topic's columns, as in 'orders=id BIGINT, day DATE'.",
            show_default="stored or inferred",
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--types", metavar="[TOPIC=]DDL", help="The types of some of its columns."),
    ] = None,
    start: Start = None,
    checkpoint: CheckpointFolder = None,
    follow: Follow = False,
    new_job: NewJob = False,
    output_mode: Annotated[
        OutputMode | None,
        typer.Option(
            "--output-mode", help="What each batch writes.", show_default="the first that fits"
        ),
    ] = None,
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
    """Run a query over topics. Print its result, or write it to a topic or a table exactly once."""
    settings = parse_pairs("--conf", conf)
    for_streams = {"--follow": follow, "--output-mode": output_mode, "--group": group}
    needs_checkpoint(
        checkpoint, for_streams | {"--accept-data-loss": accept_loss, "--new-job": new_job}
    )
    needs_rejects(rejects, max_rejects)
    if into is not None and to is not None:
        raise UsageError("give --into for a topic or --to for a folder, not both")
    if into is None and value_format is not ValueFormatName.JSON:
        raise UsageError("--value-format needs --into: a topic's own format is found by itself")
    if into is None and (as_table or timestamp or partitions):
        raise UsageError("--table, --timestamp and --partitions need --into")
    if to is None and (format or catalog or partition_by):
        raise UsageError("--format, --catalog and --partition-by need --to")
    writes, format = into is not None or to is not None, output_format(format, catalog)
    if not writes and any((key, deleted, checkpoint)):
        raise UsageError("--key, --deleted and --checkpoint need --into or --to")
    if writes and query is None:
        raise UsageError(f"{'--into' if to is None else '--to'} needs a query")

    def job_for(session: "SparkSession", progress: "Progress", text: str) -> "SqlJob":
        from floodmark.pipeline.jobs.sql.job import SqlJob

        return SqlJob(
            *(session, progress, bootstrap_server, text),
            schemas=_by_topic(schema),
            types=_by_topic(types),
            start=start,
            checkpoint=checkpoint,
            rejects=rejects,
            max_rejects=max_rejects,
            follow=follow,
            new_job=new_job,
        )

    if not writes or query is None:
        with running_job():
            from floodmark.pipeline.spark.commands import CommandSpark
        with CommandSpark(master, settings, shared=shared_spark) as spark:
            printer = QueryPrinter(spark, job_for, as_json)
            return prompt(printer) if query is None else printer.run(query)

    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.sql.into import SqlInto
        from floodmark.pipeline.sinks.destination import Destination
        from floodmark.pipeline.sinks.output import FolderOutput, Output, TopicOutput
        from floodmark.pipeline.sinks.topic.columns import RecordColumns
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.spark.commands import command_session

        output: Output
        if into is not None:
            target = Target.find(
                bootstrap_server, into, partitions, event_times=timestamp is not None
            )
            target.write_as(value_format)
            output = TopicOutput(target)
            if as_table:
                output.make_keyed()
        columns = RecordColumns(key or None, timestamp, deleted=deleted)
        is_shared = shared_spark and not follow
        with command_session(master, settings, progress, shared=is_shared) as session:
            job = job_for(session, progress, query)
            if to is not None:
                destination = Destination(to, format, catalog, partition_by or ())
                destination.check_apart(session, job.folder_of_checkpoint(session), rejects)
                output = FolderOutput(session, destination, bool(key), accept_loss)
            SqlInto(job, output, columns, output_mode, group, accept_loss).run()
    if to is not None:
        return report(progress, to, {"table" if catalog else "folder": to} if as_json else None)
    return report(progress, f"topic {into}", {"topic": str(into)} if as_json else None)


def _by_topic(schemas: list[str] | None) -> dict[str | None, str]:
    parts = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", each, re.DOTALL) for each in schemas or ())
    return {match[1]: match[2] for match in parts if match}
