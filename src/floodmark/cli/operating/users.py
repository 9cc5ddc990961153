"""`floodmark users`."""

import getpass
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Yes, confirm, connected, print_json, say
from floodmark.cli.options import AsJson
from floodmark.cli.tables import print_table
from floodmark.config.sasl import SCRAM_HASHES
from floodmark.errors import UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

User = Annotated[str, typer.Argument(metavar="USER", show_default=False)]

users = typer.Typer(help="List, set and delete SCRAM users.", no_args_is_help=True)


@users.command("list")
@connected
def list_users(admin: "Admin", as_json: AsJson = False) -> None:
    """List the users in the cluster's metadata. Those in nodes' files are not among them."""
    from floodmark.admin.users import list_users

    found = admin.run(list_users(admin.connections))
    if as_json:
        print_json([{"user": name, "mechanisms": each} for name, each in found.items()])
    else:
        print_table(
            ("USER", "MECHANISMS"), [(name, ", ".join(each)) for name, each in found.items()]
        )


@users.command("set")
@connected
def set_user(admin: "Admin", user: User) -> None:
    """Add a user, or change its password, which is asked for or read from standard input."""
    from floodmark.admin.users import set_passwords

    if sys.stdin.isatty():
        if (password := getpass.getpass()) != getpass.getpass("Again: "):
            raise UsageError("the two passwords differ")
    else:
        password = sys.stdin.buffer.readline().decode(errors="surrogateescape").rstrip("\r\n")
    if not password:
        raise UsageError("the password is empty")
    admin.run(set_passwords(admin.connections, user, SCRAM_HASHES, password))
    say(f"User {user} can log in with {' and '.join(SCRAM_HASHES)}.")


@users.command()
@connected
def delete(admin: "Admin", user: User, yes: Yes = False) -> None:
    """Delete a user, and close its connections. Its ACLs stay."""
    from floodmark.admin.users import list_users, set_passwords
    from floodmark.client.errors import unknown

    if user not in (found := admin.run(list_users(admin.connections))):
        raise unknown("user", user, found)
    confirm(f"Delete user {user}?", yes)
    admin.run(set_passwords(admin.connections, user, found[user], None))
    say(f"Deleted user {user}.")
