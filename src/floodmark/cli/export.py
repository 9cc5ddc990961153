"""`floodmark export`: a topic to Parquet."""

import json
from typing import Annotated

import typer

from floodmark.cli.options import DEFAULT_BOOTSTRAP_SERVER, AsJson, BootstrapServer, parse_pairs
from floodmark.cli.spark_job import Master, Schema, SparkSettings, running_job


def export(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="A topic of JSON objects.")],
    to: Annotated[str, typer.Option("--to", metavar="DIR", help="A new or empty folder.")],
    schema: Schema = None,
    bootstrap_server: BootstrapServer = DEFAULT_BOOTSTRAP_SERVER,
    master: Master = None,
    conf: SparkSettings = None,
    as_json: AsJson = False,
) -> None:
    """Write the records that a topic holds now to Parquet files."""
    settings = parse_pairs("--conf", conf)
    with running_job() as progress:
        from floodmark.pipeline.export_job import ExportJob
        from floodmark.pipeline.launch import running_spark
        from floodmark.pipeline.output_folder import staged_folder

        job = ExportJob.plan(bootstrap_server, topic, schema=schema)
        # Spark ends first, so that no task still writes while a failed run's files are removed.
        with staged_folder(to) as folder, running_spark(master, settings, progress) as spark:
            result = job.run(spark, folder, progress)

    if as_json:
        counts = {"rows_written": result.rows, "tombstones_skipped": result.tombstones}
        print(json.dumps({"topic": topic, "folder": to, **counts}))
    else:
        print(f"Wrote {result.rows:,} {'row' if result.rows == 1 else 'rows'} to {to}.")
        if result.tombstones:
            print(f"Records without a value (tombstones), skipped: {result.tombstones:,}.")
