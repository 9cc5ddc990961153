"""Serves the console on loopback."""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from floodmark.admin.admin_client import Admin
from floodmark.cluster.faults import Faults
from floodmark.cluster.ports import LOOPBACK
from floodmark.runtime.real.asgi import listen, serve_asgi
from floodmark.runtime.world import Address

if TYPE_CHECKING:
    from starlette.types import ASGIApp

TOKEN_BYTES = 18


@contextmanager
def serve_console(
    admin: Admin,
    port: int,
    faults: Faults | None = None,
    *,
    read_only: bool = False,
    registry_url: str | None = None,
) -> Iterator[str]:
    """Yield the page's address. With `faults`, it has buttons that break brokers."""
    token = secrets.token_urlsafe(TOKEN_BYTES)

    @asynccontextmanager
    async def opened() -> AsyncIterator["ASGIApp"]:
        from floodmark.console.guard import Guard
        from floodmark.console.routes import application
        from floodmark.console.sources import Sources

        sources = Sources(admin.connections, registry_url)
        try:
            yield Guard(application(sources, faults, read_only), token)
        finally:
            await sources.close()

    with listen("console", Address(LOOPBACK, port)) as listener, serve_asgi(listener, opened):
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
