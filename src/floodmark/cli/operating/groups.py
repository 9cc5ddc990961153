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
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.client.coordinators import Coordinator

Group = Annotated[str, typer.Argument(metavar="GROUP", show_default=False)]

groups = typer.Typer(
    help="List, describe, alter, reset and delete consumer and share groups.", no_args_is_help=True
)


@groups.command("list")
@connected
def list_groups(admin: "Admin", as_json: AsJson = False) -> None:
    """List the groups."""
    from floodmark.admin.group_reports import all_groups

    found = admin.run(all_groups(admin.connections))
    if as_json:
        print_json(found)
    else:
        print_table(("GROUP", "STATE", "TYPE"), list(map(astuple, found)))


@groups.command()
@connected
def describe(admin: "Admin", group: Group, as_json: AsJson = False) -> None:
    """Show a group's members, and its lag in each partition."""
    from floodmark.admin import group_reports
    from floodmark.admin.wording import counted

    listed = admin.run(group_reports.existing_group(admin.connections, group))
    coordinator = group_reports.coordinator_of(admin.connections, group)
    members = admin.run(group_reports.members(coordinator, listed.type))
    owners = {topic_partition: each for each in members for topic_partition in each.assignment}
    positions = admin.run(group_reports.positions(coordinator, owners, listed.type))
    lag = group_reports.total_lag(positions)
    behind = "an unknown lag, since a partition is offline" if lag is None else f"a lag of {lag:,}"
    if as_json:
        return print_json(asdict(listed) | {"lag": lag, "members": members, "positions": positions})
    say(f"Group {group} is {listed.state}, with {counted(len(members), 'member')} and {behind}.")
    rows = [
        (
            f"{each.topic}-{each.partition}",
            *("-" if number is None else number for number in astuple(each)[2:]),
            *(
                (owner.client_id, owner.host)
                if (owner := owners.get((each.topic, each.partition)))
                else "--"
            ),
        )
        for each in positions
    ]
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
    from floodmark.admin.offset_reset import parse_target, target_offsets
    from floodmark.admin.share_groups import SHARE, move_share_offsets, share_offsets
    from floodmark.client.group_offsets import (
        checkpoint_of_group,
        commit_offsets,
        committed_offsets,
    )

    target = parse_target(to)
    if partition is not None and topic is None:
        raise UsageError("--partition needs --topic")
    coordinator, kind = _idle_group(admin, group)
    if kind != SHARE and (checkpoint := admin.run(checkpoint_of_group(coordinator))):
        raise FloodmarkError(
            f"group {group} only shows the lag of a pipeline job, whose position is kept in its "
            f"checkpoint, {checkpoint}. To read from elsewhere, give the job a new checkpoint"
        )
    if kind == SHARE:
        old = {key: each[0] for key, each in admin.run(share_offsets(coordinator)).items()}
    else:
        old = admin.run(committed_offsets(coordinator))
    if not (names := [topic] if topic else sorted({name for name, _ in old})):
        raise UsageError(f"group {group} has no offsets: give --topic")
    new = {
        name: admin.run(target_offsets(admin.connections, name, partition, target, old))
        for name in names
    }
    for name in () if dry_run else names:
        admin.run(
            (move_share_offsets if kind == SHARE else commit_offsets)(coordinator, name, new[name])
        )
    rows = [
        (name, index, old.get((name, index)), offset)
        for name in names
        for index, offset in new[name].items()
    ]
    if as_json:
        print_json(
            [dict(zip(("topic", "partition", "old", "new"), row, strict=True)) for row in rows]
        )
    else:
        shown = [
            (f"{name}-{index}", "-" if was is None else was, now) for name, index, was, now in rows
        ]
        print_table(("PARTITION", "WAS", "WOULD BE" if dry_run else "NOW"), shown)


@groups.command()
@connected
def delete(admin: "Admin", group: Group, yes: Yes = False) -> None:
    """Delete a group, whose consumers are stopped, with its offsets."""
    from floodmark.admin.group_reports import delete_group

    coordinator, _ = _idle_group(admin, group)
    confirm(f"Delete group {group} and its offsets?", yes)
    admin.run(delete_group(coordinator))
    say(f"Deleted group {group}.")


def _idle_group(admin: "Admin", group: str) -> tuple["Coordinator", str]:
    from floodmark.admin.group_reports import coordinator_of, existing_group

    if (listed := admin.run(existing_group(admin.connections, group))).state != "Empty":
        raise FloodmarkError(
            f"group {group} has members (it is {listed.state}): stop its consumers first"
        )
    return coordinator_of(admin.connections, group), listed.type
