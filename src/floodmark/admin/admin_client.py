"""Operator actions for code that is not asynchronous. They use only Kafka's public protocol."""

import asyncio
import threading
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, Self, TypeVar

from floodmark.admin import topics
from floodmark.admin.quorum import avoid_isolated_brokers
from floodmark.client.connections import Connections
from floodmark.client.metadata import PartitionDescription, describe_topic
from floodmark.client.offsets import offsets
from floodmark.config.client import ClientSecurity
from floodmark.protocol.schema import Api, Request, Response

__all__ = ["Admin", "PartitionDescription"]

Result = TypeVar("Result")


class Admin:
    """Has an event loop of its own, so it also works where the caller's thread is running one."""

    def __init__(
        self, bootstrap_servers: str, timeout: float = 30.0, security: ClientSecurity | None = None
    ) -> None:
        self.connections = Connections(bootstrap_servers, security)
        self._timeout = timeout
        self._scouting: asyncio.Task[None] | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="admin", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        async def hang_up() -> None:
            if self._scouting is not None:
                self._scouting.cancel()
                await asyncio.wait([self._scouting])
            self.connections.close()
            await self._loop.shutdown_default_executor()

        if not self._loop.is_closed():
            self.run(hang_up())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def run(self, action: Coroutine[Any, Any, Result]) -> Result:
        running = asyncio.run_coroutine_threadsafe(action, self._loop)
        try:
            return running.result()
        finally:
            running.cancel()

    def avoid_isolated_brokers(self) -> None:
        """From now on, ask only brokers that reach the controller, if there are any."""
        self._scouting = self.run(avoid_isolated_brokers(self.connections))

    def request(self, api: Api[Request, Response], request: Request) -> Response:
        """Ask any broker."""
        return self.run(self.connections.request_anywhere(api, request, self._timeout))

    def describe_topic(self, name: str) -> list[PartitionDescription] | None:
        return self.run(describe_topic(self.connections, name))

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        *,
        settings: Mapping[str, str] | None = None,
        exist_ok: bool = False,
    ) -> None:
        """Return once the leader of every partition answers."""
        self.run(
            topics.create_topic(
                self.connections, name, partitions, settings or {}, exist_ok, self._timeout
            )
        )

    def offsets(
        self, name: str, indexes: Sequence[int] | None = None, *, committed: bool = False
    ) -> list[range]:
        """Return the readable offsets of these or all partitions, waiting through elections.

        With `committed`, each range ends at the first open transaction.
        """
        return self.run(offsets(self.connections, name, indexes, self._timeout, committed))

    def topic_setting(self, name: str, setting: str) -> str:
        return self.run(topics.topic_setting(self.connections, name, setting))
