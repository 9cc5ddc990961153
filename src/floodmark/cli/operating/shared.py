"""What the operating commands share: the connection, the question before harm, and JSON."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from floodmark.cli.options import BootstrapServer, CommandConfig
from floodmark.cli.tables import printable
from floodmark.config.endpoints import DEFAULT_SERVERS
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.admin.snapshot import ClusterSnapshot

Topic = Annotated[str, typer.Argument(metavar="TOPIC", show_default=False)]
Partition = Annotated[int | None, typer.Option(help="Only this partition.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and stop.")]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, an `Admin`, with the options that make one."""

    def connection(
        bootstrap_server: BootstrapServer = DEFAULT_SERVERS, command_config: CommandConfig = None
    ) -> "Admin":
        from floodmark.admin.admin_client import Admin

        return Admin(bootstrap_server)

    added = inspect.signature(connection).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        from floodmark.client.errors import BrokerError, RetriableError
        from floodmark.network.client import Unreachable

        with connection(**{name: arguments.pop(name) for name in added}) as admin:
            try:
                admin.avoid_isolated_brokers()
                command(admin, **arguments)
            except (BrokerError, RetriableError) as error:
                raise FloodmarkError(str(error)) from None
            except Unreachable as error:
                raise FloodmarkError(f"a broker did not answer: {error}") from None

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *added.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def survey_for_a_change(admin: "Admin", topic: str | None = None) -> "ClusterSnapshot":
    from floodmark.admin.snapshot import describe_cluster_state

    snapshot = admin.run(describe_cluster_state(admin.connections, topic))
    if snapshot.quorum is None:
        raise FloodmarkError("the metadata quorum is lost: start most of the voters first")
    return snapshot


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
        raise UsageError("nobody answered: give --yes to go on without being asked")
    if answer.strip().lower() not in ("y", "yes"):
        raise FloodmarkError("nothing was changed")


def print_json(value: object) -> None:
    from msgspec import to_builtins

    print(json.dumps(to_builtins(value)), flush=True)


def say(text: str) -> None:
    print(printable(text), flush=True)


def ids(broker_ids: Iterable[int]) -> str:
    return ",".join(map(str, broker_ids)) or "-"
