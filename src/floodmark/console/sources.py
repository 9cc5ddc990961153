"""The console's ways to the cluster, and the readings that several views are drawn from."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from floodmark.admin.admin_client import Admin
from floodmark.admin.group_reports import GroupReport, group_reports
from floodmark.admin.snapshot import ClusterSnapshot, describe_cluster_state
from floodmark.admin.wording import command_options
from floodmark.client.connections import Connections
from floodmark.client.group_offsets import SINK_PREFIX
from floodmark.console.cache import Cache, Reading
from floodmark.protocol.private import CONSOLE_CLIENT_ID
from floodmark.registry.client import RegistryClient
from floodmark.schemas.framing import SchemaId
from floodmark.schemas.schema import Source

Document: TypeAlias = Mapping[str, object]

TIMEOUT = 2.0
"""Short, so that the page moves on while a broker is silent."""
OFTEN, SELDOM = 1.0, 2.0
"""Seconds between readings."""
LAG_READINGS = 60


class Groups(NamedTuple):
    reports: list[GroupReport]
    gaps: list[str]


class Lags(NamedTuple):
    at: float
    by_group: dict[str, dict[tuple[str, int], int | None]]


class Sources:
    def __init__(self, given: Connections, registry_url: str | None) -> None:
        self.cache = Cache()
        self.command_options = command_options(given)
        self.lag_history: deque[Lags] = deque(maxlen=LAG_READINGS)
        # To give up on a silent broker closes a connection, which others must not be using.
        self.connections, self._surveying = given.copy(), given.copy()
        # The registry's client blocks, so it runs in threads, over an event loop of its own.
        self._admin = Admin(given.known_servers, security=given.security)
        self._all = (self.connections, self._surveying, self._admin.connections)
        for each in self._all:
            each.is_shunned, each.client_id = given.is_shunned, CONSOLE_CLIENT_ID.encode()
        self.registry = RegistryClient(self._admin, registry_url)
        self.schemas: dict[SchemaId, Source] = {}

    async def close(self) -> None:
        await self.cache.close()
        self.connections.close()
        self._surveying.close()
        await asyncio.to_thread(self._admin.close)

    async def snapshot(self) -> Reading[ClusterSnapshot]:
        return await self.cache.get("snapshot", OFTEN, self._read_snapshot)

    async def groups(self) -> Reading[Groups]:
        return await self.cache.get("groups", SELDOM, self._read_groups)

    async def _read_snapshot(self) -> ClusterSnapshot:
        snapshot = await describe_cluster_state(self._surveying, timeout=TIMEOUT)
        # That broker reaches the controller, if any does, and so has the newest metadata.
        for each in self._all:
            each.prefer(self._surveying.candidates[0])
        return snapshot

    async def _read_groups(self) -> Groups:
        found, gaps = await group_reports(self.connections, TIMEOUT)
        reports = [each for each in found if not each.listed.group.startswith(SINK_PREFIX)]
        lags = {
            report.listed.group: {
                (each.topic, each.partition): each.lag for each in report.positions
            }
            for report in reports
        }
        self.lag_history.append(Lags(time.monotonic(), lags))
        return Groups(reports, gaps)
