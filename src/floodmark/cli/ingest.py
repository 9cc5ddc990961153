"""`floodmark ingest`: files to a topic."""

import json
import sys
from typing import Annotated

import typer

from floodmark.cli.options import DEFAULT_BOOTSTRAP_SERVER, AsJson, BootstrapServer, parse_pairs
from floodmark.cli.spark_job import Master, Schema, SparkSettings, running_job


def ingest(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="CSV, JSON Lines or Parquet files, or folders."),
    ],
    topic: Annotated[
        str, typer.Option("--topic", metavar="TOPIC", help="Created if it does not exist.")
    ],
    key: Annotated[
        str | None, typer.Option("--key", metavar="COLUMN", help="The records' key.")
    ] = None,
    schema: Schema = None,
    partitions: Annotated[
        int | None,
        typer.Option(
            "--partitions",
            metavar="COUNT",
            min=1,
            max=2**31 - 1,
            help="Partitions of a new topic.",
            show_default="the cluster's",
        ),
    ] = None,
    bootstrap_server: BootstrapServer = DEFAULT_BOOTSTRAP_SERVER,
    master: Master = None,
    conf: SparkSettings = None,
    as_json: AsJson = False,
) -> None:
    """Write the rows of files to a topic, one JSON object a record."""
    settings = parse_pairs("--conf", conf)
    with running_job() as progress:
        from floodmark.pipeline.ingest_job import SPARK_SETTINGS, IngestJob
        from floodmark.pipeline.launch import running_spark

        job = IngestJob.plan(
            paths, bootstrap_server, topic, key=key, schema=schema, partitions=partitions
        )
        with running_spark(master, SPARK_SETTINGS | settings, progress) as spark:
            result = job.run(spark, progress)

    for name in result.kept_as_text:
        print(
            f"Column {name!r} went as text: not all its values are plain numbers.", file=sys.stderr
        )
    if as_json:
        print(json.dumps({"topic": topic, "rows_written": result.rows}))
    else:
        print(f"Wrote {result.rows:,} {'row' if result.rows == 1 else 'rows'} to topic {topic}.")
