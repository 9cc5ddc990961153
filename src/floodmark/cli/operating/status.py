"""`floodmark status`."""

from typing import TYPE_CHECKING

import typer

from floodmark.cli.operating.partitions import partition_json, print_partitions
from floodmark.cli.operating.shared import connected, ids, print_json, say
from floodmark.cli.options import AsJson
from floodmark.cli.tables import print_table

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

MAX_PARTITIONS_SHOWN = 20


@connected
def status(admin: "Admin", as_json: AsJson = False) -> None:
    """Show the quorum, the brokers and unhealthy partitions. Exits with 1 if anything is wrong."""
    from floodmark.admin.health import broker_summaries, problems, unhealthy_partitions
    from floodmark.admin.snapshot import describe_cluster_state
    from floodmark.admin.wording import command_options, counted

    snapshot = admin.run(describe_cluster_state(admin.connections))
    found = problems(snapshot)
    brokers = broker_summaries(snapshot)
    unhealthy = unhealthy_partitions(snapshot)
    if as_json:
        print_json(
            {
                "healthy": not found,
                "problems": found,
                "cluster_id": snapshot.cluster_id,
                "quorum": snapshot.quorum,
                "brokers": brokers,
                "unhealthy_partitions": list(map(partition_json, unhealthy)),
            }
        )
        raise typer.Exit(bool(found))
    for line in found or [
        f"Healthy: {counted(len(brokers), 'broker')}, "
        f"and {counted(len(snapshot.partitions), 'partition')} in sync."
    ]:
        say(line)
    if quorum := snapshot.quorum:
        voters = ids(each.id for each in quorum.voters)
        print(
            f"\nNode {quorum.leader} is the controller, in epoch {quorum.epoch}. Voters: {voters}."
        )
    print()
    print_table(
        ("BROKER", "ADDRESS", "RACK", "STATE", "LEADS", "REPLICAS", "FREE"),
        [
            (
                each.id,
                each.address,
                each.rack or "-",
                each.state,
                each.leads,
                each.replicas,
                _size(each.free_bytes),
            )
            for each in brokers
        ],
    )
    if unhealthy:
        print()
        print_partitions(unhealthy[:MAX_PARTITIONS_SHOWN])
        if left_out := unhealthy[MAX_PARTITIONS_SHOWN:]:
            print(f"... and {len(left_out):,} more, which --json lists.")
        options = command_options(admin.connections)
        print(f"\nFor the reasons: floodmark explain {unhealthy[0].topic}{options}")
    raise typer.Exit(bool(found))


def _size(count: int | None) -> str:
    if count is None:
        return "-"
    return f"{count / 1e9:,.1f} GB" if count >= 10**9 else f"{count / 1e6:.0f} MB"
