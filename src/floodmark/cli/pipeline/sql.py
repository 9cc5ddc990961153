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
    CheckpointFolder,
    Follow,
    Group,
    Key,
    Master,
    MaxRejects,
    NewJob,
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
    """Run a query over topics. Print its result, or write it to a topic exactly once."""
    settings = parse_pairs("--conf", conf)
    for_streams = {"--follow": follow, "--output-mode": output_mode, "--group": group}
    needs_checkpoint(
        checkpoint, for_streams | {"--accept-data-loss": accept_loss, "--new-job": new_job}
    )
    needs_rejects(rejects, max_rejects)
    if into is None and (as_table or any((key, deleted, timestamp, partitions, checkpoint))):
        raise UsageError(
            "--key, --table, --deleted, --timestamp, --partitions and --checkpoint need --into"
        )
    if into is None and value_format is not ValueFormatName.JSON:
        raise UsageError("--value-format needs --into: a topic's own format is found by itself")
    if into is not None and query is None:
        raise UsageError("--into needs a query")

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

    if into is None or query is None:
        with running_job():
            from floodmark.pipeline.spark.commands import CommandSpark
        with CommandSpark(master, settings, shared=shared_spark) as spark:
            printer = QueryPrinter(spark, job_for, as_json)
            return prompt(printer) if query is None else printer.run(query)

    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.sql.into import SqlInto
        from floodmark.pipeline.sinks.topic.columns import RecordColumns
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.spark.commands import command_session

        target = Target.find(bootstrap_server, into, partitions, event_times=timestamp is not None)
        target.write_as(value_format)
        if as_table:
            target.make_table(required=True)
        columns = RecordColumns(key or None, timestamp, deleted=deleted)
        is_shared = shared_spark and not follow
        with command_session(master, settings, progress, shared=is_shared) as session:
            job = job_for(session, progress, query)
            SqlInto(job, target, columns, output_mode, group, accept_loss).run()
    return report(progress, f"topic {into}", {"topic": into} if as_json else None)


def _by_topic(schemas: list[str] | None) -> dict[str | None, str]:
    parts = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", each, re.DOTALL) for each in schemas or ())
    return {match[1]: match[2] for match in parts if match}
