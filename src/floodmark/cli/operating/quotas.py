"""`floodmark quotas`."""

from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import connected, print_json, say
from floodmark.cli.options import AsJson, parse_pairs
from floodmark.cli.tables import print_table
from floodmark.errors import FloodmarkError, UsageError
from floodmark.protocol.quotas import CLIENT_ID, USER, Quota

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

EACH = "*"
User = Annotated[
    str | None, typer.Option(help="A user's name, or * for each that has none of its own.")
]
ClientId = Annotated[
    str | None, typer.Option(help="A client id, or * for each that has none of its own.")
]

quotas = typer.Typer(help="List, set and delete clients' quotas.", no_args_is_help=True)


@quotas.command("list")
@connected
def list_quotas(admin: "Admin", as_json: AsJson = False) -> None:
    """List the quotas. Each holds on every broker by itself."""
    from floodmark.admin.quotas import list_quotas

    rows = [
        (
            *(entity[kind] or EACH if kind in entity else None for kind in (USER, CLIENT_ID)),
            name,
            value,
        )
        for entity, values in admin.run(list_quotas(admin.connections))
        for name, value in sorted(values.items())
    ]
    if as_json:
        return print_json(
            [dict(zip(("user", "client_id", "quota", "value"), row, strict=True)) for row in rows]
        )
    shown = [
        (user or "-", client or "-", name, f"{value:,.15g}") for user, client, name, value in rows
    ]
    return print_table(("USER", "CLIENT ID", "QUOTA", "VALUE"), shown)


@quotas.command("set")
@connected
def set_quotas(
    admin: "Admin",
    values: Annotated[list[str], typer.Argument(metavar="QUOTA=NUMBER...", help=", ".join(Quota))],
    user: User = None,
    client_id: ClientId = None,
) -> None:
    """Limit a user, a client id, or a user's client id."""
    from floodmark.admin.quotas import alter_quotas

    try:
        changes = {name: float(text) for name, text in parse_pairs("quotas set", values).items()}
    except ValueError:
        raise UsageError("a quota is a plain number, such as producer_byte_rate=1048576") from None
    admin.run(alter_quotas(admin.connections, _entity(user, client_id), changes))
    say(f"Set {' and '.join(changes)}.")


@quotas.command()
@connected
def delete(
    admin: "Admin",
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[QUOTA]...", show_default="all")
    ] = None,
    user: User = None,
    client_id: ClientId = None,
) -> None:
    """Take quotas away."""
    from floodmark.admin.quotas import alter_quotas, list_quotas

    entity = _entity(user, client_id)
    held = next(
        (values for each, values in admin.run(list_quotas(admin.connections)) if each == entity), {}
    )
    if missing := [each for each in names or () if each not in held] or ([] if held else ["quota"]):
        raise FloodmarkError(f"there is no such {missing[0]}: floodmark quotas list shows them")
    admin.run(alter_quotas(admin.connections, entity, dict.fromkeys(names or held)))
    say(f"Deleted {' and '.join(names or held)}.")


def _entity(user: str | None, client_id: str | None) -> dict[str, str | None]:
    given = {
        kind: name for kind, name in ((USER, user), (CLIENT_ID, client_id)) if name is not None
    }
    if not given:
        raise UsageError("give --user, --client-id or both")
    return {kind: None if name == EACH else name for kind, name in given.items()}
