"""`floodmark registry`."""

import json
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import connected
from floodmark.cli.options import AsJson
from floodmark.errors import UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin


@connected
def registry(
    admin: "Admin",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 for any free one.")] = 8081,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS, with this PEM chain.")
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its PEM key.", show_default="in the same file"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve a Schema Registry for a cluster, until Ctrl-C. Several may run at once."""
    from floodmark.client.metadata import topic_names
    from floodmark.registry.server import serve_registry
    from floodmark.runtime.real.asgi import Certificate
    from floodmark.runtime.world import Address

    if tls_key is not None and tls_cert is None:
        raise UsageError("--tls-key needs --tls-cert")
    admin.run(topic_names(admin.connections))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    certificate = Certificate(tls_cert, tls_key) if tls_cert else None
    with (
        suppress(KeyboardInterrupt),
        serve_registry(admin, Address(host, port), certificate) as url,
    ):
        print(
            json.dumps({"schema_registry": url}) if as_json else f"The Schema Registry is at {url}",
            flush=True,
        )
        while True:
            signal.pause()
