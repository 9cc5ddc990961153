"""`floodmark quorum` and `floodmark upgrade`."""

from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Yes, confirm, connected, ids, print_json, say
from floodmark.cli.options import AsJson
from floodmark.cli.tables import print_table
from floodmark.config.endpoints import parse_address
from floodmark.errors import UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

NodeId = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**31 - 1, show_default=False)]

quorum = typer.Typer(
    help="List, add and remove the metadata quorum's voters.", no_args_is_help=True
)


@quorum.command("list")
@connected
def list_members(admin: "Admin", as_json: AsJson = False) -> None:
    """List the voters, and the nodes that only follow the metadata."""
    from floodmark.admin.voters import quorum_members

    found = admin.run(quorum_members(admin.connections))
    if as_json:
        return print_json(found)
    rows = [
        (each.id, each.role, each.address or "-", each.directory_id, each.lag) for each in found
    ]
    return print_table(("NODE", "ROLE", "ADDRESS", "DIRECTORY", "LAG"), rows)


@quorum.command()
@connected
def add(
    admin: "Admin",
    node_id: NodeId,
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Its controller listener.")],
) -> None:
    """Make a running controller a voter, once it has caught up."""
    from floodmark.admin.voters import add_voter

    try:
        place = parse_address(address)
    except ValueError as error:
        raise UsageError(str(error)) from None
    admin.run(add_voter(admin.connections, node_id, place))
    _show_voters(admin, f"Added voter {node_id}.")


@quorum.command()
@connected
def remove(admin: "Admin", node_id: NodeId, yes: Yes = False) -> None:
    """Take a voter out of the quorum, be it running or dead."""
    from floodmark.admin.voters import remove_voter

    confirm(f"Remove voter {node_id}?", yes)
    admin.run(remove_voter(admin.connections, node_id))
    _show_voters(admin, f"Removed voter {node_id}.")


def _show_voters(admin: "Admin", done: str) -> None:
    from floodmark.admin.voters import quorum_members

    voters = [
        each for each in admin.run(quorum_members(admin.connections)) if each.role != "observer"
    ]
    say(f"{done} Voters: {ids(each.id for each in voters)}.")
    say("In every node's file, have this instead of controller.quorum.voters:")
    say(f"controller.quorum.bootstrap.servers={','.join(each.address or '' for each in voters)}")


@connected
def upgrade(admin: "Admin", yes: Yes = False) -> None:
    """Raise the cluster's metadata version, once every node runs this release."""
    from floodmark.admin.voters import raise_metadata_version

    confirm("After this, no node can go back to an older release. Go on?", yes)
    before, after = admin.run(raise_metadata_version(admin.connections))
    say(
        "The metadata version is "
        f"{after}{' already' if before == after else f', and was {before}'}."
    )
