"""Requests from one broker to others, itself included."""

import asyncio

from floodmark.metadata.image import Image
from floodmark.metadata.view import MetadataView
from floodmark.network.client import Client, Unreachable
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Address, Connector

MAX_IDLE_CONNECTIONS = 32


class Peers:
    """A connection answers in order, so each request in flight has one of its own."""

    def __init__(self, view: MetadataView, network: Connector, tasks: Tasks) -> None:
        self._image: Image = view.image
        self._view = view
        self._network = network
        self._idle: dict[Address, list[Client]] = {}
        self._busy: dict[Client, int] = {}
        tasks.start(self._leave_fenced_brokers())

    async def ask_leader(
        self, key: PartitionKey, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response | None:
        partition = self._image.partition(key)
        return await self.ask(partition.leader, api, request, timeout) if partition else None

    async def ask(
        self, broker_id: int, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response | None:
        if (broker := self._image.brokers.get(broker_id)) is None:
            return None
        idle = self._idle.setdefault(broker.peer_address, [])
        client = idle.pop() if idle else Client(self._network, broker.peer_address)
        self._busy[client] = broker.broker_id
        try:
            response = await client.request(api, request, timeout)
        except Unreachable:
            return None
        finally:
            del self._busy[client]
        if len(idle) < MAX_IDLE_CONNECTIONS:
            idle.append(client)
        else:
            client.close()
        return response

    async def _leave_fenced_brokers(self) -> None:
        """Their successors can be asked at once, without waiting out a timeout."""
        try:
            while True:
                await self._view.changed.wait()
                active = self._image.active_brokers()
                for client in [each for each, broker in self._busy.items() if broker not in active]:
                    client.close()
        except asyncio.CancelledError:
            for client in (*self._busy, *(each for idle in self._idle.values() for each in idle)):
                client.close()
            raise
