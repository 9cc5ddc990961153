"""Serves the registry on a thread of its own.

The socket listens at once, and the libraries load meanwhile, so nothing else waits for them.
"""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from floodmark.admin.admin_client import Admin
from floodmark.errors import FloodmarkError, UsageError
from floodmark.registry.logins import check_can_serve
from floodmark.runtime.world import Address

DEFAULT_PORT = 8081
MAX_CONNECTIONS = 1000
STOP_TIMEOUT = 1


class PortInUse(FloodmarkError):
    pass


class Certificate(NamedTuple):
    chain: Path
    key: Path | None
    """None if it is in the chain's file."""


@contextmanager
def serve_registry(
    admin: Admin, address: Address, certificate: Certificate | None = None
) -> Iterator[str]:
    """Yield its URL. With port 0, the system chooses one."""
    check_can_serve(admin.connections.security)
    if certificate is not None:
        _check(certificate)
    with _listen(address) as listener:
        server = _Server(admin, listener, certificate)
        server.start()
        try:
            scheme = "https" if certificate else "http"
            yield f"{scheme}://{Address(address.host, listener.getsockname()[1])}"
        finally:
            server.stop()


def _check(certificate: Certificate) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*certificate, password="")
    except OSError as error:
        raise UsageError(
            f"cannot use {certificate.chain} and its key, which must be PEM without a password: "
            f"{error}"
        ) from None


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=address.host == "::")
    except OSError as error:
        raise PortInUse(f"the registry cannot listen on {address}: {error.strerror}") from None


class _Server(threading.Thread):
    def __init__(
        self, admin: Admin, listener: socket.socket, certificate: Certificate | None
    ) -> None:
        super().__init__(name="registry", daemon=True)
        self._admin, self._listener, self._certificate = admin, listener, certificate
        self._stopping = threading.Event()

    def run(self) -> None:
        import uvicorn

        from floodmark.registry.application import Application

        is_local = ip_address(self._listener.getsockname()[0]).is_loopback
        application, stopping = Application(self._admin, is_local=is_local), self._stopping
        chain, key = self._certificate or (None, None)

        class Stoppable(uvicorn.Server):
            async def on_tick(self, counter: int) -> bool:
                return await super().on_tick(counter) or stopping.is_set()

        config = uvicorn.Config(
            application,
            loop="asyncio",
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
        with closing(application.logins):
            Stoppable(config).run([self._listener])

    def stop(self) -> None:
        self._stopping.set()
        self.join()
