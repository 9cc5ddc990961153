"""`floodmark explain`."""

import shutil
import sys
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Partition, Topic, connected, print_json
from floodmark.cli.options import AsJson
from floodmark.cli.tables import printable

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

MAX_PARTITIONS_SHOWN = 12


@connected
def explain(
    admin: "Admin",
    topic: Topic,
    partition: Partition = None,
    history: Annotated[
        bool, typer.Option("--history", help="Also list the events that are kept.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say why a topic's partitions are as they are, and what to do next."""
    from floodmark.admin import explanation
    from floodmark.admin.health import QUORUM_LOST
    from floodmark.admin.inspection import inspect_topic, moment, with_partition
    from floodmark.admin.snapshot import Condition, describe_cluster_state
    from floodmark.admin.wording import command_options

    snapshot = admin.run(describe_cluster_state(admin.connections, topic))
    states = snapshot.of_topic(topic, partition)
    states.sort(key=lambda each: list(Condition).index(each.condition))
    shown = states if as_json else states[:MAX_PARTITIONS_SHOWN]
    inspection = admin.run(inspect_topic(admin.connections, snapshot, shown))
    options = command_options(admin.connections)
    told = [explanation.explain(snapshot, each, inspection, options) for each in shown]
    if as_json:
        partitions = [
            {"partition": state.partition, "condition": state.condition, **asdict(each)}
            for state, each in zip(shown, told, strict=True)
        ]
        events = [{"at_ms": each.at_ms, "text": with_partition(each)} for each in inspection.events]
        summary = {"topic": topic, "quorum_lost": snapshot.quorum is None, "partitions": partitions}
        return print_json(summary | ({"history": events} if history else {}))
    paragraphs = [] if snapshot.quorum else [_wrapped(QUORUM_LOST, "")]
    for each in told:
        lines = [_wrapped(each.headline, ""), *(_wrapped(text, "  ") for text in each.reasons)]
        paragraphs.append("\n".join([*lines, *(f"  > {printable(text)}" for text in each.advice)]))
    if left_out := states[len(shown) :]:
        unhealthy = sum(each.condition != Condition.HEALTHY for each in left_out)
        paragraphs.append(
            f"Of {len(left_out):,} more, {unhealthy:,} are unhealthy: choose one with --partition."
        )
    if history:
        lines = [
            printable(f"{moment(each.at_ms)}  {with_partition(each)}") for each in inspection.events
        ]
        paragraphs.append("\n".join(lines) or "These brokers keep no history.")
    return print("\n\n".join(paragraphs))


def _wrapped(text: str, indent: str) -> str:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    return textwrap.fill(
        printable(text),
        max(width, 40),
        initial_indent=indent,
        subsequent_indent=indent * 2,
        break_on_hyphens=False,
    )
