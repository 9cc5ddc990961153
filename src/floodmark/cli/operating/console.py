"""`floodmark console`."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import connected
from floodmark.cli.options import SchemaRegistry

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin


@connected
def console(
    admin: "Admin",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On loopback.", show_default="any free one")
    ] = 0,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Refuse to create, write or reset anything.")
    ] = False,
    schema_registry: SchemaRegistry = None,
) -> None:
    """Serve a web page of health, records, groups and schemas, until Ctrl-C."""
    from floodmark.client.metadata import topic_names
    from floodmark.console.server import serve_console

    admin.run(topic_names(admin.connections))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    serving = serve_console(admin, port, read_only=read_only, registry_url=schema_registry)
    with suppress(KeyboardInterrupt), serving as address:
        print(f"The console is at {address}", flush=True)
        while True:
            signal.pause()
