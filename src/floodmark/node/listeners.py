"""The sockets of one role."""

import logging
from collections.abc import Callable, Sequence

from floodmark.config.endpoints import Endpoint
from floodmark.config.oauth import OAuthConfig
from floodmark.errors import FloodmarkError
from floodmark.metadata.image import Changes
from floodmark.network.fairness import FairShare
from floodmark.network.limits import Limits
from floodmark.network.request_context import ReadyQueue
from floodmark.network.routes import Route
from floodmark.network.sasl.mechanism import Mechanism
from floodmark.network.sasl.server import Authenticator
from floodmark.network.server import Server
from floodmark.node.apis.api_versions import api_versions_route
from floodmark.node.node_context import NodeContext
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import DiskError, Listener

logger = logging.getLogger(__name__)


class Listeners:
    def __init__(
        self, node: NodeContext, endpoints: Sequence[Endpoint], share: FairShare | None = None
    ) -> None:
        ready_queue = ReadyQueue()
        self._node, self._share = node, share
        node.view.listeners.append(self._check_logins)
        self._sockets: list[Listener] = []
        self._tasks = Tasks(node.tasks.on_failure)
        self.servers = {each: self._server(each.name, ready_queue) for each in endpoints}

    async def bind(self) -> None:
        network = self._node.world.network
        for endpoint, server in self.servers.items():
            acceptor = network if server.tls is None else network.secured(server.tls.tls())
            try:
                socket = await acceptor.listen(endpoint.address, server.accept)
            except OSError as error:
                reason = error.strerror or str(error)
                raise FloodmarkError(f"cannot listen on {endpoint.address}: {reason}") from None
            self._sockets.append(socket)

    def add_routes(self, routes: list[Route]) -> None:
        for server in self.servers.values():
            server.add_routes(routes)

    def open(self, routes: list[Route]) -> None:
        self.add_routes(routes)
        for server in self.servers.values():
            server.open([api_versions_route(server, self._node)])

    def stop_holding(self) -> None:
        for server in self.servers.values():
            server.stop_holding()

    def close_connections(self) -> None:
        for server in self.servers.values():
            server.close_connections()

    def close(self) -> None:
        if self._check_logins in self._node.view.listeners:
            self._node.view.listeners.remove(self._check_logins)
        self._tasks.cancel()
        while self._sockets:
            self._sockets.pop().close()
        for server in self.servers.values():
            server.close()

    def _check_logins(self, changes: Changes) -> None:
        for server in self.servers.values() if changes.credentials else ():
            for connection in list(server.connections):
                connection.check_login()

    def _server(self, name: str, ready_queue: ReadyQueue) -> Server:
        config, image = self._node.config, self._node.view.image
        limits = Limits(
            config.socket_request_max_bytes,
            config.sasl_server_max_receive_size,
            config.queued_max_request_bytes,
            config.max_connections,
            config.max_connections_per_ip,
            dict(config.max_connections_per_ip_overrides),
            config.connections_max_idle_ms / 1000,
        )
        security, authenticator = config.security.serving(name), None
        if security.passwords:
            authenticator = Authenticator(
                security,
                lambda user, mechanism: image.credentials.get((user, mechanism)),
                self._node.world.random,
                config.connection_failed_authentication_delay_ms / 1000,
                self._token_checker(security.oauth) if security.oauth else None,
            )
        return Server(
            name,
            limits,
            self._handler_failed,
            ready_queue,
            security.tls,
            authenticator,
            self._share,
        )

    def _token_checker(self, config: OAuthConfig) -> Callable[[], Mechanism]:
        # Imported here, so that a node without tokens starts sooner and stays smaller.
        from floodmark.network.sasl.oauth import KeySet

        keys = KeySet(config, self._node.world)
        self._tasks.start(keys.keep_reading())
        return keys.begin

    def _handler_failed(self, error: BaseException) -> None:
        if isinstance(error, DiskError):
            self._node.tasks.on_failure(error)
        elif isinstance(error, FloodmarkError):
            logger.error("closing a connection: %s", error)
        else:
            logger.error("closing a connection whose request failed", exc_info=error)
