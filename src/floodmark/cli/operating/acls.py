"""`floodmark acls`."""

import ipaddress
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Yes, confirm, connected, print_json
from floodmark.cli.options import AsJson
from floodmark.cli.tables import print_table
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.protocol.acls import Acl, Operation, Resource

Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="* is any.")]
OnCluster = Annotated[bool, typer.Option("--cluster", help="The cluster itself.")]
Principal = Annotated[
    str, typer.Argument(metavar="USER", help="A name, User:NAME, or * for everyone.")
]
OPERATIONS = (
    "read, write, create, delete, alter, describe, describe-configs, alter-configs, "
    "cluster-action, idempotent-write or all"
)

acls = typer.Typer(help="List, add and remove access rules.", no_args_is_help=True)


@acls.command("list")
@connected
def list_acls(
    admin: "Admin",
    user: Annotated[str | None, typer.Argument(metavar="[USER]", show_default="all")] = None,
    as_json: AsJson = False,
) -> None:
    """List the rules."""
    from floodmark.admin.acls import list_acls
    from floodmark.protocol.acls import AclFilter

    _show(
        admin.run(list_acls(admin.connections, AclFilter(principal=user and _principal(user)))),
        as_json,
    )


@acls.command()
@connected
def add(
    admin: "Admin",
    user: Principal,
    operations: Annotated[list[str], typer.Argument(metavar="OPERATION...", help=OPERATIONS)],
    topic: Names = None,
    group: Names = None,
    transactional_id: Names = None,
    cluster: OnCluster = False,
    prefixed: Annotated[bool, typer.Option("--prefixed", help="The names are prefixes.")] = False,
    deny: Annotated[
        bool, typer.Option("--deny", help="Forbid it, whatever else allows it.")
    ] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Only from this IP address.")] = "*",
) -> None:
    """Allow a user each of these operations on each of these resources."""
    from floodmark.admin.acls import add_acls
    from floodmark.protocol.acls import Acl, Pattern, Permission, Resource

    if not (resources := _resources(topic, group, transactional_id, cluster)):
        raise UsageError("give --topic, --group, --transactional-id or --cluster")
    try:
        host = host if host == "*" else str(ipaddress.ip_address(host))
    except ValueError:
        raise UsageError(f"--host takes one IP address, not {host!r}") from None
    added = [
        Acl(
            resource,
            name,
            Pattern.PREFIXED if prefixed and resource != Resource.CLUSTER else Pattern.LITERAL,
            _principal(user),
            host,
            _operation(operation),
            Permission.DENY if deny else Permission.ALLOW,
        )
        for resource, name in resources
        for operation in operations
    ]
    admin.run(add_acls(admin.connections, added))
    _show(added, as_json=False)


@acls.command()
@connected
def remove(
    admin: "Admin",
    user: Principal,
    operations: Annotated[
        list[str] | None, typer.Argument(metavar="[OPERATION]...", show_default="any")
    ] = None,
    topic: Names = None,
    group: Names = None,
    transactional_id: Names = None,
    cluster: OnCluster = False,
    yes: Yes = False,
) -> None:
    """Remove a user's rules: all, or those with these operations and resources."""
    from floodmark.admin.acls import list_acls, remove_acls
    from floodmark.protocol.acls import AclFilter

    resources = _resources(topic, group, transactional_id, cluster)
    chosen = [_operation(each) for each in operations or ()]
    found = [
        each
        for each in admin.run(list_acls(admin.connections, AclFilter(principal=_principal(user))))
        if (not resources or (each.resource, each.name) in resources)
        and (not chosen or each.operation in chosen)
    ]
    if not found:
        raise FloodmarkError(f"{_principal(user)} has no such rule")
    _show(found, as_json=False)
    confirm("Remove these rules?", yes)
    admin.run(remove_acls(admin.connections, found))


def _principal(user: str) -> str:
    return f"User:{user[5:] if user.lower().startswith('user:') else user}"


def _operation(text: str) -> "Operation":
    from floodmark.protocol.acls import Operation

    by_name = {each.name.replace("_", ""): each for each in Operation}
    if (found := by_name.get(text.upper().replace("-", "").replace("_", ""))) is None:
        raise UsageError(f"an operation is {OPERATIONS}, not {text!r}")
    return found


def _resources(
    topics: list[str] | None,
    groups: list[str] | None,
    transactions: list[str] | None,
    cluster: bool,
) -> list[tuple["Resource", str]]:
    from floodmark.protocol.acls import CLUSTER_NAME, Resource

    named = {
        Resource.TOPIC: topics,
        Resource.GROUP: groups,
        Resource.TRANSACTIONAL_ID: transactions,
        Resource.CLUSTER: [CLUSTER_NAME] if cluster else None,
    }
    return [(resource, name) for resource, names in named.items() for name in names or ()]


def _show(rules: list["Acl"], as_json: bool) -> None:
    names = ("principal", "permission", "operation", "resource", "name", "pattern", "host")
    values = [[getattr(each, name) for name in names] for each in rules]
    rows = [
        [each if isinstance(each, str) else each.name.lower().replace("_", "-") for each in row]
        for row in values
    ]
    if as_json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    else:
        print_table([name.upper() for name in names], rows)
