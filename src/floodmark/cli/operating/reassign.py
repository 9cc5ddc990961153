"""`floodmark reassign`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.reassign_progress import Pace, parse_rate, see_through, start_plan
from floodmark.cli.operating.shared import DryRun, Topic, connected, say, survey_for_a_change
from floodmark.errors import FloodmarkError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

USUAL_RATE, USUAL_AT_ONCE = "50MB", 4
Throttle = Annotated[
    str, typer.Option(metavar="RATE", help="Bytes a second that a broker may copy, or none.")
]
AtOnce = Annotated[int, typer.Option(min=1, help="How many partitions move at a time.")]
PlanAsJson = Annotated[bool, typer.Option("--json", help="Print the plan in Kafka's JSON.")]

reassign = typer.Typer(help="Move replicas between brokers.", no_args_is_help=True)


@reassign.command()
@connected
def drain(
    admin: "Admin",
    brokers: Annotated[list[int], typer.Argument(metavar="BROKER...", show_default=False)],
    throttle: Throttle = USUAL_RATE,
    at_once: AtOnce = USUAL_AT_ONCE,
    dry_run: DryRun = False,
    as_json: PlanAsJson = False,
) -> None:
    """Move every replica off these brokers."""
    from floodmark.admin.reassignment import planning

    pace = Pace(parse_rate(throttle), at_once)
    start_plan(admin, lambda snapshot: planning.drain(snapshot, brokers), pace, dry_run, as_json)


@reassign.command()
@connected
def balance(
    admin: "Admin",
    exclude: Annotated[
        list[int] | None, typer.Option(metavar="BROKER", help="Leave this broker as it is.")
    ] = None,
    throttle: Throttle = USUAL_RATE,
    at_once: AtOnce = USUAL_AT_ONCE,
    dry_run: DryRun = False,
    as_json: PlanAsJson = False,
) -> None:
    """Even out the number of replicas, as after adding a broker."""
    from floodmark.admin.reassignment import planning

    pace = Pace(parse_rate(throttle), at_once)
    start_plan(
        admin, lambda snapshot: planning.balance(snapshot, exclude or ()), pace, dry_run, as_json
    )


@reassign.command()
@connected
def factor(
    admin: "Admin",
    topic: Topic,
    replicas: Annotated[int, typer.Argument(metavar="REPLICAS", min=1, show_default=False)],
    throttle: Throttle = USUAL_RATE,
    at_once: AtOnce = USUAL_AT_ONCE,
    dry_run: DryRun = False,
    as_json: PlanAsJson = False,
) -> None:
    """Change a topic's replication factor."""
    from floodmark.admin.reassignment.planning import change_factor

    pace = Pace(parse_rate(throttle), at_once)
    start_plan(
        admin, lambda snapshot: change_factor(snapshot, topic, replicas), pace, dry_run, as_json
    )


@reassign.command()
@connected
def apply(
    admin: "Admin",
    plan: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    throttle: Throttle = USUAL_RATE,
    at_once: AtOnce = USUAL_AT_ONCE,
    dry_run: DryRun = False,
    as_json: PlanAsJson = False,
) -> None:
    """Carry out a plan in the JSON of kafka-reassign-partitions."""
    from floodmark.admin.reassignment.plan import read_plan
    from floodmark.admin.reassignment.planning import still_needed

    pace, reassignments = Pace(parse_rate(throttle), at_once), read_plan(plan)
    start_plan(
        admin, lambda snapshot: still_needed(snapshot, reassignments), pace, dry_run, as_json
    )


@reassign.command()
@connected
def resume(
    admin: "Admin", throttle: Throttle = USUAL_RATE, at_once: AtOnce = USUAL_AT_ONCE
) -> None:
    """Go on with a plan that was interrupted."""
    from floodmark.admin.reassignment.planning import still_needed, unfinished

    pace, snapshot = Pace(parse_rate(throttle), at_once), survey_for_a_change(admin)
    if not (reassignments := unfinished(snapshot)):
        return say("No reassignment is unfinished.")
    return see_through(admin, snapshot, still_needed(snapshot, reassignments), pace)


@reassign.command()
@connected
def cancel(admin: "Admin") -> None:
    """Undo the moves in flight, drop those still to come, and remove the throttle."""
    from floodmark.admin.reassignment import execution
    from floodmark.admin.wording import counted

    snapshot = survey_for_a_change(admin)
    cancelled = admin.run(execution.cancel(admin.connections, snapshot))
    say(f"Cancelled {counted(cancelled, 'move')} in flight. Finished moves stay as they are.")


@reassign.command()
@connected
def retire(
    admin: "Admin", broker: Annotated[int, typer.Argument(metavar="BROKER", show_default=False)]
) -> None:
    """Have the cluster forget a broker that is drained and stopped."""
    from floodmark.admin.reassignment import execution
    from floodmark.admin.wording import unknown_broker

    snapshot = survey_for_a_change(admin)
    if broker not in snapshot.brokers:
        raise unknown_broker(broker, snapshot.brokers)
    if any(broker in each.replicas for each in snapshot.partitions):
        raise FloodmarkError(f"broker {broker} has replicas: run floodmark reassign drain {broker}")
    if snapshot.brokers[broker].answers:
        raise FloodmarkError(f"broker {broker} is running: stop it first")
    admin.run(execution.retire(admin.connections, broker))
    say(f"Retired broker {broker}.")
