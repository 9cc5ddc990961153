"""Shows a plan of moves, and its progress."""

import re
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from floodmark.cli.operating.shared import ids, survey_for_a_change
from floodmark.cli.tables import print_table
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.admin.reassignment.plan import Reassignment
    from floodmark.admin.snapshot import ClusterSnapshot

HOW_TO_GO_ON = "go on with `floodmark reassign resume`, or end it with `floodmark reassign cancel`"


class Pace(NamedTuple):
    rate: int | None
    at_once: int


def parse_rate(text: str) -> int | None:
    if text.lower() == "none":
        return None
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(?:([kmg])(i)?)?b?(?:/s)?", text.lower())
    if found:
        power = " kmg".index(found[2] or " ")
        unit: int = (1024 if found[3] else 1000) ** power
        if rate := round(float(found[1]) * unit):
            return rate
    raise UsageError(f"--throttle takes a rate such as 500kB or 20MB, or none, not {text!r}")


def start_plan(
    admin: "Admin",
    choose: Callable[["ClusterSnapshot"], list["Reassignment"]],
    pace: Pace,
    dry_run: bool,
    as_json: bool,
) -> None:
    from floodmark.admin.reassignment.plan import keep_plan, plan_text, unfinished_path
    from floodmark.admin.reassignment.planning import unfinished

    snapshot = survey_for_a_change(admin)
    if unfinished(snapshot):
        raise FloodmarkError(f"a reassignment is unfinished: {HOW_TO_GO_ON}")
    reassignments = choose(snapshot)
    offline = {(each.topic, each.partition) for each in snapshot.partitions if each.leader < 0}
    for each in reassignments:
        if each.topic_partition in offline:
            raise FloodmarkError(
                f"{each.name} has no leader to copy from: see floodmark explain {each.topic}"
            )
    if as_json:
        print(plan_text(reassignments), flush=True)
    elif reassignments:
        now = {(each.topic, each.partition): each.replicas for each in snapshot.partitions}
        rows = [
            (each.name, ids(now[each.topic_partition]), ids(each.replicas))
            for each in reassignments
        ]
        print_table(("PARTITION", "REPLICAS", "TARGET"), rows)
        sys.stdout.flush()
    if not reassignments:
        print("Nothing needs to move.", file=sys.stderr)
    elif not dry_run:
        keep_plan(unfinished_path(snapshot.cluster_id), reassignments)
        see_through(admin, snapshot, reassignments, pace)


def see_through(
    admin: "Admin", snapshot: "ClusterSnapshot", reassignments: list["Reassignment"], pace: Pace
) -> None:
    from floodmark.admin.elections import elect
    from floodmark.admin.reassignment import execution, throttle
    from floodmark.admin.wording import counted
    from floodmark.network.client import Unreachable

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    connections = admin.connections
    try:
        if pace.rate is None:
            admin.run(
                throttle.remove_throttle(
                    connections, snapshot, (each.topic for each in reassignments)
                )
            )
        else:
            admin.run(throttle.set_throttle(connections, snapshot, reassignments, pace.rate))
        _move_with_a_bar(admin, snapshot, reassignments, pace.at_once)
        admin.run(execution.clear_up(connections, snapshot))
    except (KeyboardInterrupt, FloodmarkError, Unreachable) as error:
        cause = str(error) or "interrupted"
        raise FloodmarkError(f"{cause}. Moves in flight continue: {HOW_TO_GO_ON}") from None
    if reassignments:
        # A leader that stays would otherwise lead until the next periodic check.
        admin.run(elect(connections, [each.topic_partition for each in reassignments]))
    print(
        f"Moved {counted(len(reassignments), 'partition')}. No throttle is left.", file=sys.stderr
    )


def _move_with_a_bar(
    admin: "Admin", snapshot: "ClusterSnapshot", reassignments: list["Reassignment"], at_once: int
) -> None:
    from rich.console import Console
    from rich.filesize import decimal
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    from floodmark.admin.reassignment import execution
    from floodmark.admin.wording import brokers_text

    weights = admin.run(execution.bytes_to_copy(admin.connections, snapshot, reassignments))
    console, total, said = Console(stderr=True, highlight=False), sum(weights.values()), ""
    console.print(f"Copying about {decimal(total)}, {at_once} partitions at a time.")
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Moving", total=total)

        def report(progress: execution.Progress) -> None:
            nonlocal said
            text = f"{progress.moved} of {len(reassignments)} moved"
            text += f", waiting for {brokers_text(progress.absent)}" if progress.absent else ""
            bar.update(task, description=text, completed=progress.copied_bytes)
            if text != said and not console.is_terminal:
                console.print(said := text)

        admin.run(execution.carry_out(admin.connections, reassignments, weights, at_once, report))
