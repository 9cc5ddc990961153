"""`floodmark audit`: compare replicas."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from floodmark.cli.options import AsJson, BootstrapServer, CommandConfig, parse_pairs
from floodmark.cli.pipeline.options import Master, SharedSpark, SparkSettings
from floodmark.cli.pipeline.running import running_job
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import FloodmarkError


def audit(
    topics: Annotated[
        list[str] | None, typer.Argument(metavar="[TOPIC]...", show_default="all")
    ] = None,
    bootstrap_server: BootstrapServer = DEFAULT_SERVERS,
    command_config: CommandConfig = None,
    master: Master = None,
    conf: SparkSettings = None,
    shared_spark: SharedSpark = True,
    as_json: AsJson = False,
) -> None:
    """Read every replica of every partition, and check that they hold the same records."""
    settings = parse_pairs("--conf", conf)
    with running_job() as progress:
        from floodmark.pipeline.jobs.audit.job import AuditJob
        from floodmark.pipeline.progress import Step
        from floodmark.pipeline.spark.commands import command_session

        job = AuditJob.plan(bootstrap_server, topics or ())
        with command_session(master, settings, progress, shared=shared_spark) as spark:
            progress.step = Step("Comparing replicas")
            findings = job.run(spark)

    if as_json:
        found = [asdict(each) for each in findings]
        print(json.dumps({"partitions": job.partitions, "offsets": job.offsets, "findings": found}))
    else:
        equal = f"All replicas are equal. Partitions: {job.partitions:,}. Offsets: {job.offsets:,}."
        print("\n".join(map(str, findings)) or equal)
    if failed := len({(each.topic, each.partition) for each in findings}):
        raise FloodmarkError(f"{failed:,} of {job.partitions:,} partitions failed the audit")
