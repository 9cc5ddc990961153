"""Slowly reads a broker's logs, again and again, to find damage that no reader meets (D1)."""

import asyncio
from contextlib import suppress

from floodmark.protocol.errors import ApiError
from floodmark.protocol.ids import PartitionKey
from floodmark.replication.replica import Replica, ReplicaContext

SLICE_BYTES = 256 * 1024
MIN_COST = 64 * 1024
"""So that many short logs do not keep a broker busy."""


async def keep_scrubbing(host: ReplicaContext, replicas: dict[PartitionKey, Replica]) -> None:
    while True:
        await asyncio.sleep(host.config.log_scrub_interval_ms / 1000)
        for replica in list(replicas.values()):
            with suppress(ApiError):
                await _scrub(replica, host.config.log_scrub_bytes_per_second)


async def _scrub(replica: Replica, rate: int) -> None:
    log, offset, end_offset = replica.log, 0, replica.log.end_offset
    while not log.closed:
        if (offset := max(offset, log.start_offset)) >= min(end_offset, log.end_offset):
            return
        if known := replica.health.damage_at(offset, offset + 1):
            offset = known.end_offset
            continue
        _, offset, cost = replica.check(offset, SLICE_BYTES)
        await asyncio.sleep(max(cost, MIN_COST) / rate)
