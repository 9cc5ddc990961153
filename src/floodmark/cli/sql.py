"""`floodmark sql`: a query over topics."""

import enum
import re
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from floodmark.cli.options import AsJson, BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline_options import (
    AcceptLoss,
    CheckpointFolder,
    Follow,
    Group,
    Key,
    Master,
    Partitions,
    RejectsFolder,
    SparkSettings,
    needs_checkpoint,
)
from floodmark.cli.spark_job import report, running_job
from floodmark.cli.tables import print_table
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import FloodmarkError, UsageError

MAX_PRINTED_ROWS = 1000


class OutputMode(enum.StrEnum):
    APPEND = "append"
    UPDATE = "update"
    COMPLETE = "complete"


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="Spark SQL. Topics are tables.")],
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
    as_json: AsJson = False,
) -> None:
    """Run a query over topics. Print its result, or write it to a topic exactly once."""
    settings = parse_pairs("--conf", conf)
    for_streams = {"--follow": follow, "--output-mode": output_mode, "--group": group}
    needs_checkpoint(checkpoint, for_streams | {"--accept-data-loss": accept_loss})
    if into is None and any(each is not None for each in (key, timestamp, partitions, checkpoint)):
        raise UsageError("--key, --timestamp, --partitions and --checkpoint need --into")

    with running_job(until_interrupted=follow) as progress:
        from floodmark.pipeline.jobs.sql.job import SqlJob, StreamOptions, as_objects, as_texts
        from floodmark.pipeline.sinks.topic.columns import RecordColumns
        from floodmark.pipeline.sinks.topic.destination import Destination
        from floodmark.pipeline.spark.launch import own_spark

        columns = RecordColumns(key, timestamp)
        destination = (
            None if into is None else Destination.of(bootstrap_server, into, partitions, columns)
        )
        with own_spark(master, settings, progress) as spark:
            job = SqlJob(spark, progress, bootstrap_server, query, _by_topic(schema), rejects)
            if destination is not None and checkpoint is not None:
                options = StreamOptions(checkpoint, output_mode, group, follow, accept_loss)
                job.write_stream(destination, columns, options)
            elif destination is not None:
                job.write_once(destination, columns)
            elif as_json:
                _print_array(as_objects(job.result()))
            else:
                result = job.result()
                names, rows = result.columns, as_texts(result, MAX_PRINTED_ROWS + 1)

    if into is not None:
        report(progress, f"topic {into}", {"topic": into} if as_json else None)
        return
    if not as_json:
        print_table(names, rows[:MAX_PRINTED_ROWS])
        if len(rows) > MAX_PRINTED_ROWS:
            print(
                f"These are the first {MAX_PRINTED_ROWS:,} rows; --json prints all.",
                file=sys.stderr,
            )
    if rejects is not None:
        tally = progress.counts
        print(f"Rows read: {tally.read:,}. Rejected: {tally.rejected:,}.", file=sys.stderr)
    if progress.blockage:
        raise FloodmarkError(progress.blockage)


def _by_topic(schemas: list[str] | None) -> dict[str | None, str]:
    parts = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", each, re.DOTALL) for each in schemas or ())
    return {match[1]: match[2] for match in parts if match}


def _print_array(objects: Iterable[str]) -> None:
    opening = "["
    for text in objects:
        print(f"{opening}\n{text}", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")
