"""`floodmark sql`: a query over topics."""

import enum
import re
from typing import Annotated

import typer

from floodmark.cli.options import AsJson, BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline.options import (
    AcceptLoss,
    CheckpointFolder,
    Follow,
    Group,
    Key,
    Master,
    NewJob,
    Partitions,
    RejectsFolder,
    SharedSpark,
    SparkSettings,
    needs_checkpoint,
)
from floodmark.cli.pipeline.prompt import prompt
from floodmark.cli.pipeline.results import QueryPrinter
from floodmark.cli.pipeline.running import report, running_job
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import UsageError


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
    timestamp: Annotated[
        str | None, typer.Option("--timestamp", metavar="COLUMN", help="The records' time.")
    ] = None,
    partitions: Partitions = None,
    schema: Annotated[
        list[str] | None,
        typer.Option(
            "--schema",
            metavar="[TOPIC=]DDL",
            help="A topic's columns, as in 'orders=id BIGINT, day DATE'.",
            show_default="stored or inferred",
        ),
    ] = None,
    checkpoint: CheckpointFolder = None,
    follow: Follow = False,
    new_job: NewJob = False,
    output_mode: Annotated[
        OutputMode | None,
        typer.Option(
            "--output-mode", help="What each batch writes.", show_default="the first that fits"
        ),
    ] = None,
    rejects: RejectsFolder = None,
    group: Group = None,
    accept_loss: AcceptLoss = False,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Run a query over topics. Print its result, or write it to a topic exactly once."""
    settings, schemas = parse_pairs("--conf", conf), _by_topic(schema)
    for_streams = {"--follow": follow, "--output-mode": output_mode, "--group": group}
    needs_checkpoint(
        checkpoint, for_streams | {"--accept-data-loss": accept_loss, "--new-job": new_job}
    )
    if into is None:
        if any(each is not None for each in (key, timestamp, partitions, checkpoint)):
            raise UsageError("--key, --timestamp, --partitions and --checkpoint need --into")
        with running_job():
            from floodmark.pipeline.spark.commands import CommandSpark
        with CommandSpark(master, settings, shared=shared_spark) as spark:
            printer = QueryPrinter(spark, bootstrap_server, schemas, rejects, as_json)
            return prompt(printer) if query is None else printer.run(query)
    if query is None:
        raise UsageError("--into needs a query")

    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.sql.job import SqlJob
        from floodmark.pipeline.jobs.sql.once import write_once
        from floodmark.pipeline.jobs.sql.stream import SqlStream
        from floodmark.pipeline.sinks.topic.columns import RecordColumns
        from floodmark.pipeline.sinks.topic.target import Target
        from floodmark.pipeline.spark.commands import command_session

        columns = RecordColumns(key, timestamp)
        target = Target.find(bootstrap_server, into, partitions, event_times=timestamp is not None)
        is_shared = shared_spark and not follow
        with command_session(master, settings, progress, shared=is_shared) as session:
            job = SqlJob(session, progress, bootstrap_server, query, schemas, rejects)
            if checkpoint is None:
                write_once(job, target, columns)
            else:
                options = (output_mode, group, follow, accept_loss, new_job)
                SqlStream(job, target, columns, checkpoint, *options).run()
    return report(progress, f"topic {into}", {"topic": into} if as_json else None)


def _by_topic(schemas: list[str] | None) -> dict[str | None, str]:
    parts = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", each, re.DOTALL) for each in schemas or ())
    return {match[1]: match[2] for match in parts if match}
