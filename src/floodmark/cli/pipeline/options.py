"""Options that the commands on Spark share."""

from collections.abc import Mapping
from typing import Annotated

import typer

from floodmark.errors import UsageError
from floodmark.pipeline.output_formats import OutputFormat

Master = Annotated[
    str | None,
    typer.Option("--master", metavar="URL", help="Where Spark runs.", show_default="local[*]"),
]
SparkSettings = Annotated[
    list[str] | None, typer.Option("--conf", metavar="NAME=VALUE", help="A Spark setting.")
]
SharedSpark = Annotated[
    bool,
    typer.Option(
        "--shared-spark/--no-shared-spark",
        envvar="FLOODMARK_SHARED_SPARK",
        help="Use the local Spark that stays warm between commands.",
    ),
]
Schema = Annotated[
    str | None,
    typer.Option(
        "--schema",
        metavar="DDL",
        help="Every column and its type, as in 'id BIGINT, day DATE'.",
        show_default="stored or inferred",
    ),
]
Types = Annotated[
    str | None,
    typer.Option("--types", metavar="DDL", help="The types of some columns, as in 'at TIMESTAMP'."),
]
Key = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="COLUMN,...", help="The columns of the records' key."),
]
AsTable = Annotated[
    bool,
    typer.Option("--table", help="Compact the topic, so that it reads as each key's last row."),
]
Partitions = Annotated[
    int | None,
    typer.Option(
        "--partitions",
        metavar="COUNT",
        min=1,
        max=2**31 - 1,
        help="Partitions of a new topic.",
        show_default="the cluster's",
    ),
]
CheckpointFolder = Annotated[
    str | None,
    typer.Option("--checkpoint", metavar="DIR", help="Lets a rerun go on where this run stops."),
]
NewJob = Annotated[
    bool,
    typer.Option("--new-job", help="Let a new checkpoint write where an earlier one has written."),
]
Follow = Annotated[bool, typer.Option("--follow", help="Keep going until Ctrl-C.")]
RejectsPlace = Annotated[
    str | None,
    typer.Option(
        "--rejects", metavar="DIR|topic:NAME", help="Set bad records aside here, and go on."
    ),
]
MaxRejects = Annotated[
    int | None,
    typer.Option(
        "--max-rejects",
        metavar="COUNT",
        min=0,
        help="Stop at a batch with more bad records.",
        show_default="stop if ten or more are all bad",
    ),
]
Group = Annotated[
    str | None,
    typer.Option(
        "--group",
        metavar="NAME",
        help="The consumer group that shows this job's lag.",
        show_default="floodmark-OUTPUT",
    ),
]
AcceptLoss = Annotated[
    bool, typer.Option("--accept-data-loss", help="Go on without what has been deleted.")
]


def needs_checkpoint(checkpoint: str | None, given: Mapping[str, object]) -> None:
    for flag, value in given.items():
        if value and checkpoint is None:
            raise UsageError(f"{flag} needs --checkpoint")


def needs_rejects(rejects: str | None, max_rejects: int | None) -> None:
    if max_rejects is not None and rejects is None:
        raise UsageError("--max-rejects needs --rejects")


OutputAs = Annotated[
    OutputFormat | None,
    typer.Option("--format", help="Of the files or the table.", show_default="parquet"),
]
Catalog = Annotated[
    str | None,
    typer.Option("--catalog", metavar="NAME", help="One that pyiceberg is configured for."),
]
PartitionBy = Annotated[
    list[str] | None,
    typer.Option("--partition-by", metavar="COLUMN", help="Files apart for each of its values."),
]
