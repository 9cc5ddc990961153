"""`floodmark elect`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import (
    Partition,
    Yes,
    confirm,
    connected,
    say,
    survey_for_a_change,
)
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin


@connected
def elect(
    admin: "Admin",
    topic: Annotated[str | None, typer.Argument(metavar="[TOPIC]", show_default="all")] = None,
    partition: Partition = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Give leaderless partitions a leader, even if records are lost."
        ),
    ] = False,
    yes: Yes = False,
) -> None:
    """Hand partitions back to their preferred leaders, or force an election."""
    from floodmark.admin import elections, explanation
    from floodmark.admin.inspection import inspect_topic
    from floodmark.admin.wording import counted

    if topic is None and (force or partition is not None):
        raise UsageError("--force and --partition need a topic")
    snapshot = survey_for_a_change(admin, topic)
    states = snapshot.of_topic(topic, partition) if topic else snapshot.partitions
    states = [
        each for each in states if (each.leader < 0 if force else each.leader != each.replicas[0])
    ]
    if not states:
        return say(f"Nothing to do: each partition has {'a' if force else 'its preferred'} leader.")
    if force:
        inspection = admin.run(inspect_topic(admin.connections, snapshot, states))
        for each in states:
            print(
                f"{each.name}: {explanation.cost_of_force(snapshot, each, inspection)}",
                file=sys.stderr,
            )
        confirm("Force the election, and accept that loss?", yes)
    topic_partitions = [(each.topic, each.partition) for each in states]
    failures = admin.run(elections.elect(admin.connections, topic_partitions, forced=force))
    for (name, index), reason in failures.items():
        say(f"{name}-{index}: {reason}")
    say(f"Elected a leader for {counted(len(states) - len(failures), 'partition')}.")
    if failures:
        raise FloodmarkError(f"the election failed for {counted(len(failures), 'partition')}")
    return None
