"""Who a caller is. On a secured cluster, the registry logs in with the caller's own password."""

import threading
from base64 import b64decode
from dataclasses import replace

from floodmark.admin.admin_client import Admin
from floodmark.client.connections import Connections
from floodmark.config.client import ClientSecurity
from floodmark.config.sasl import Login
from floodmark.errors import UsageError
from floodmark.registry.errors import Code, RegistryError

MAX_LOGINS = 64
"""That keep their connections between calls. The one that called least recently goes first."""


def check_can_serve(security: ClientSecurity) -> None:
    """Callers must not get the rights of the registry's own certificate."""
    if security.login is None and security.tls is not None and security.tls.own is not None:
        raise UsageError(
            "the registry needs a SASL listener to check passwords with: this one knows users by "
            "their certificates"
        )


class Logins:
    def __init__(self, admin: Admin) -> None:
        self._admin, self._security = admin, admin.connections.security
        self._open: dict[Login, Connections] = {}
        self._lock = threading.Lock()

    def connections_for(self, authorization: str) -> Connections:
        """Whether the password is right shows at the first request over them."""
        if self._security.login is None:
            return self._admin.connections
        login = Login(self._security.login.mechanism, *_credentials(authorization))
        with self._lock:
            if (connections := self._open.pop(login, None)) is None:
                servers = self._admin.connections.known_servers
                connections = Connections(servers, replace(self._security, login=login))
            self._open[login] = connections
            self._keep_only(MAX_LOGINS)
        return connections

    def close(self) -> None:
        with self._lock:
            self._keep_only(0)

    def _keep_only(self, count: int) -> None:
        async def hang_up(connections: Connections) -> None:
            connections.close()

        while len(self._open) > count:
            self._admin.run(hang_up(self._open.pop(next(iter(self._open)))))


def _credentials(authorization: str) -> tuple[str, str]:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, _, password = b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        user = password = ""
    # In SASL's PLAIN, a zero would end the name.
    if scheme.lower() != "basic" or not (user and password) or "\0" in user + password:
        raise RegistryError(
            Code.UNAUTHENTICATED, "Give a user of the cluster, with HTTP Basic authentication."
        )
    return user, password
