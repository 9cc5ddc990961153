"""The routes and the connections of one listener."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable

from floodmark.config.tls import TlsConfig
from floodmark.network.connection import SWEEPS_UNTIL_IDLE, Connection
from floodmark.network.fairness import FairShare
from floodmark.network.limits import BufferBudget, Limits
from floodmark.network.request_context import ReadyQueue, RequestContext
from floodmark.network.routes import Route
from floodmark.network.sasl.server import Authenticator
from floodmark.runtime.limited_log import LimitedLog


class Server:
    def __init__(
        self,
        listener_name: str,
        limits: Limits,
        on_failure: Callable[[BaseException], None],
        ready_queue: ReadyQueue,
        tls: TlsConfig | None = None,
        authenticator: Authenticator | None = None,
        share: FairShare | None = None,
    ) -> None:
        """Without a `share`, no connection ever waits for others."""
        self.share = share or FairShare(lambda: 0.0)
        self.ready_queue = ready_queue
        self.listener_name = listener_name
        self.limits, self.tls, self.authenticator = limits, tls, authenticator
        self.budget = BufferBudget(limits.buffered_bytes)
        self.limited_log = LimitedLog(__name__)
        self._hosts: Counter[str] = Counter()
        self._sweeping: asyncio.TimerHandle | None = None
        self.on_failure = on_failure
        self.new_context: Callable[..., RequestContext] = RequestContext
        self.routes: dict[int, Route] = {}
        self.connections: dict[Connection, None] = {}
        self.ready = False
        self.holding = True
        """While true, a request without a route waits for one."""
        if authenticator is not None:
            self.add_routes(authenticator.routes(lambda: self.ready))

    def add_routes(self, routes: Iterable[Route]) -> None:
        self.routes.update((each.api.key, each) for each in routes)

    def open(self, routes: Iterable[Route]) -> None:
        """Add the last routes, and serve the requests that have waited for them."""
        self.add_routes(routes)
        self.ready = True
        self.stop_holding()

    def stop_holding(self) -> None:
        self.holding = False
        for connection in list(self.connections):
            connection.serve()

    def accept(self) -> Connection:
        return Connection(self)

    def enter(self, connection: Connection) -> None:
        self.connections[connection] = None
        self._hosts[connection.host] += 1
        if len(self.connections) > self.limits.connections:
            connection.refuse(f"the listener has its {self.limits.connections} of max.connections")
        elif self._hosts[connection.host] > self.limits.host_overrides.get(
            connection.host, self.limits.connections_per_host
        ):
            connection.refuse("its host is at max.connections.per.ip")
        elif self._sweeping is None and self.limits.idle_seconds > 0:
            self._sweep()

    def leave(self, connection: Connection) -> None:
        if connection in self.connections:
            del self.connections[connection]
            self._hosts[connection.host] -= 1
            if not self._hosts[connection.host]:
                del self._hosts[connection.host]
        self.budget.note(connection, 0)

    def _sweep(self) -> None:
        """Counting sweeps spares each request a look at the clock."""
        for connection in list(self.connections):
            connection.check_idle()
        interval = self.limits.idle_seconds / SWEEPS_UNTIL_IDLE
        self._sweeping = (
            asyncio.get_running_loop().call_later(interval, self._sweep)
            if self.connections
            else None
        )

    def close(self) -> None:
        if self._sweeping is not None:
            self._sweeping.cancel()
        self.routes.clear()
        self.ready = self.holding = False
        self.close_connections()

    def close_connections(self) -> None:
        for connection in list(self.connections):
            connection.close()
