"""Serves the registry."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from ipaddress import ip_address
from typing import TYPE_CHECKING

from floodmark.admin.admin_client import Admin
from floodmark.errors import UsageError
from floodmark.registry.logins import check_can_serve
from floodmark.runtime.real.asgi import Certificate, listen, serve_asgi
from floodmark.runtime.world import Address

if TYPE_CHECKING:
    from starlette.types import ASGIApp

DEFAULT_PORT = 8081


@contextmanager
def serve_registry(
    admin: Admin, address: Address, certificate: Certificate | None = None
) -> Iterator[str]:
    """Yield its URL. With port 0, the system chooses one."""
    check_can_serve(admin.connections.security)
    if certificate is not None:
        _check(certificate)
    listener = listen("registry", address)
    host, port = listener.getsockname()[:2]

    @asynccontextmanager
    async def opened() -> AsyncIterator["ASGIApp"]:
        from floodmark.registry.application import Application

        application = Application(admin, is_local=ip_address(host).is_loopback)
        with closing(application.logins):
            yield application

    with listener, serve_asgi(listener, opened, certificate):
        yield f"{'https' if certificate else 'http'}://{Address(address.host, port)}"


def _check(certificate: Certificate) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*certificate, password="")
    except OSError as error:
        raise UsageError(
            f"cannot use {certificate.chain} and its key, which must be PEM without a password: "
            f"{error}"
        ) from None
