"""The sockets of one role."""

import logging

from floodmark.config.endpoints import Endpoint
from floodmark.errors import FloodmarkError
from floodmark.network.exchange import Woken
from floodmark.network.server import Route, Server
from floodmark.node.handlers.api_versions import api_versions_route
from floodmark.raft.quorum import Quorum
from floodmark.runtime.world import DiskError, Listener

logger = logging.getLogger(__name__)


class Listeners:
    def __init__(self, quorum: Quorum, endpoints: list[Endpoint]) -> None:
        largest, woken = quorum.config.socket_request_max_bytes, Woken()
        self.servers = {
            each: Server(each.name, largest, self._handler_failed, woken) for each in endpoints
        }
        self._quorum = quorum
        self._sockets: list[Listener] = []

    async def bind(self) -> None:
        for endpoint, server in self.servers.items():
            try:
                socket = await self._quorum.world.network.listen(endpoint.address, server.accept)
            except OSError as error:
                reason = error.strerror or str(error)
                raise FloodmarkError(f"cannot listen on {endpoint.address}: {reason}") from None
            self._sockets.append(socket)

    def open(self, routes: list[Route]) -> None:
        for server in self.servers.values():
            server.open([*routes, api_versions_route(server, self._quorum)])

    def stop_holding(self) -> None:
        for server in self.servers.values():
            server.stop_holding()

    def close(self) -> None:
        while self._sockets:
            self._sockets.pop().close()
        for server in self.servers.values():
            server.close()

    def _handler_failed(self, error: BaseException) -> None:
        if isinstance(error, DiskError):
            self._quorum.tasks.on_failure(error)
        elif isinstance(error, FloodmarkError):
            logger.error("closing a connection: %s", error)
        else:
            logger.error("closing a connection whose request failed", exc_info=error)
