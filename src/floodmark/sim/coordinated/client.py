"""A simulated client's way to its coordinators."""

import asyncio

from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import find_coordinator
from floodmark.protocol.schema import Api, Request, Response
from floodmark.sim.simulation import Simulation

LEDGER = "ledger"
GROUP, TRANSACTION = 0, 1
RETRY_DELAY = 0.1
TRY_AGAIN = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


class CoordinatedClient:
    def __init__(self, sim: Simulation) -> None:
        self.sim = sim
        self.wire = sim.new_client()
        self.random = self.wire.random
        self._coordinators: dict[int, int] = {}

    async def coordinator(self, kind: int) -> int:
        """Each internal topic has one partition, so any key finds the same broker."""
        request = find_coordinator.FindCoordinatorRequest(key_type=kind, coordinator_keys=["any"])
        while kind not in self._coordinators:
            [found] = (await self.wire.ask_anyone(find_coordinator.API, request, 0.5)).coordinators
            if found.error_code:
                await asyncio.sleep(RETRY_DELAY)
            else:
                self._coordinators[kind] = found.node_id
        return self._coordinators[kind]

    async def ask(
        self,
        kind: int,
        api: Api[Request, Response],
        request: Request,
        version: int | None = None,
        timeout: float = 1.0,
    ) -> Response | None:
        response = await self.wire.request(
            await self.coordinator(kind), api, request, timeout, version
        )
        if response is None:
            await self.back_off()
        return response

    async def back_off(self) -> None:
        self._coordinators.clear()
        await asyncio.sleep(RETRY_DELAY)

    async def authority(self) -> int | None:
        """Return the group coordinator's epoch, unless this client talks to a deposed one.

        A deposed coordinator that does not know it yet still answers reads, as in Kafka.
        """
        asked = await self.coordinator(GROUP)
        [partition] = self.sim.image.topics_by_name[OFFSETS_TOPIC].partitions
        return partition.leader_epoch if partition.leader == asked else None
