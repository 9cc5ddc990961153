"""Serves a web application on a thread of its own.

The socket listens at once, and the libraries load meanwhile, so nothing else waits for them.
"""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from floodmark.errors import FloodmarkError
from floodmark.runtime.world import Address

if TYPE_CHECKING:
    from starlette.types import ASGIApp

MAX_CONNECTIONS = 1000
STOP_TIMEOUT = 1


class PortInUse(FloodmarkError):
    pass


class Certificate(NamedTuple):
    chain: Path
    key: Path | None
    """None if it is in the chain's file."""


def listen(name: str, address: Address) -> socket.socket:
    """With port 0, the system chooses one."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=address.host == "::")
    except OSError as error:
        raise PortInUse(f"the {name} cannot listen on {address}: {error.strerror}") from None


@contextmanager
def serve_asgi(
    listener: socket.socket,
    opened: Callable[[], AbstractAsyncContextManager["ASGIApp"]],
    certificate: Certificate | None = None,
) -> Iterator[None]:
    """The application is opened and closed in the server's own event loop."""
    stopping = threading.Event()

    async def serve() -> None:
        import uvicorn

        class Stoppable(uvicorn.Server):
            async def on_tick(self, counter: int) -> bool:
                return await super().on_tick(counter) or stopping.is_set()

        chain, key = certificate or (None, None)
        async with opened() as application:
            config = uvicorn.Config(
                application,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                limit_concurrency=MAX_CONNECTIONS,
                timeout_graceful_shutdown=STOP_TIMEOUT,
                ssl_certfile=chain,
                ssl_keyfile=key,
            )
            await Stoppable(config).serve([listener])

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
