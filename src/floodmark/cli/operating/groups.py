"""`floodmark groups`."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import (
    DryRun,
    Partition,
    Yes,
    confirm,
    connected,
    print_json,
    say,
)
from floodmark.cli.options import AsJson, parse_pairs
from floodmark.cli.tables import print_table
from floodmark.errors import UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

Group = Annotated[str, typer.Argument(metavar="GROUP", show_default=False)]

groups = typer.Typer(
    help="List, describe, alter, reset and delete consumer and share groups.", no_args_is_help=True
)


@groups.command("list")
@connected
def list_groups(admin: "Admin", as_json: AsJson = False) -> None:
    """List the groups."""
    from floodmark.admin.groups import all_groups

    found = admin.run(all_groups(admin.connections))
    if as_json:
        print_json(found)
    else:
        print_table(("GROUP", "STATE", "TYPE"), list(map(astuple, found)))


@groups.command()
@connected
def describe(admin: "Admin", group: Group, as_json: AsJson = False) -> None:
    """Show a group's members, and its lag in each partition."""
    from floodmark.admin.group_reports import group_report
    from floodmark.admin.wording import counted

    report = admin.run(group_report(admin.connections, group))
    listed, members, positions, lag = report.listed, report.members, report.positions, report.lag
    is_beyond = any(each.is_beyond_end for each in positions)
    cause = "an offset is beyond its partition's end" if is_beyond else "a partition is offline"
    behind = f"an unknown lag, since {cause}" if lag is None else f"a lag of {lag:,}"
    if as_json:
        return print_json(asdict(listed) | {"lag": lag, "members": members, "positions": positions})
    say(f"Group {group} is {listed.state}, with {counted(len(members), 'member')} and {behind}.")
    rows = []
    for each in positions:
        owners = [one for one in members if (each.topic, each.partition) in one.assignment]
        offset = "not committed" if each.offset is None else each.offset
        figures = ("-" if number is None else number for number in (each.end_offset, each.lag))
        clients = ",".join(one.client_id for one in owners) or "-"
        hosts = ",".join(dict.fromkeys(one.host for one in owners)) or "-"
        rows.append((f"{each.topic}-{each.partition}", offset, *figures, clients, hosts))
    return print_table(("PARTITION", "OFFSET", "END", "LAG", "CLIENT", "HOST"), rows)


@groups.command()
@connected
def alter(
    admin: "Admin",
    group: Group,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A group setting.")
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take a setting back to its default.")
    ] = None,
) -> None:
    """Change a group's settings. The group need not exist yet."""
    from floodmark.admin.settings import alter_group

    if not (changes := {**dict.fromkeys(unset or ()), **parse_pairs("--set", settings)}):
        raise UsageError("give --set or --unset")
    admin.run(alter_group(admin.connections, group, changes))
    say(f"Changed group {group}.")


@groups.command()
@connected
def reset(
    admin: "Admin",
    group: Group,
    to: Annotated[
        str,
        typer.Option(
            help="earliest, latest, an offset, +N or -N, or a time such as 2026-01-31T08:00."
        ),
    ],
    topic: Annotated[str | None, typer.Option(show_default="all in which it has offsets")] = None,
    partition: Partition = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Move the offsets of a group whose consumers are stopped."""
    from floodmark.admin.group_reset import apply_reset, movable_group, plan_reset
    from floodmark.admin.offset_reset import parse_target

    target = parse_target(to)
    if partition is not None and topic is None:
        raise UsageError("--partition needs --topic")
    report = admin.run(movable_group(admin.connections, group))
    changes = admin.run(plan_reset(admin.connections, report, target, topic, partition))
    if not dry_run:
        admin.run(apply_reset(admin.connections, report.listed, changes))
    if as_json:
        return print_json(changes)
    rows = [
        (f"{each.topic}-{each.partition}", "-" if each.old is None else each.old, each.new)
        for each in changes
    ]
    return print_table(("PARTITION", "WAS", "WOULD BE" if dry_run else "NOW"), rows)


@groups.command()
@connected
def delete(admin: "Admin", group: Group, yes: Yes = False) -> None:
    """Delete a group, whose consumers are stopped, with its offsets."""
    from floodmark.admin.group_reset import idle_group
    from floodmark.admin.groups import coordinator_of, delete_group

    admin.run(idle_group(admin.connections, group))
    confirm(f"Delete group {group} and its offsets?", yes)
    admin.run(delete_group(coordinator_of(admin.connections, group)))
    say(f"Deleted group {group}.")
