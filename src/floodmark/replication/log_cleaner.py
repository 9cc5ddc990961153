"""Compacts a broker's replicas, one at a time.

Each replica does so for itself, and only below its stable offset. So compaction never drops a value
for the sake of one that may still be truncated or aborted (S13).
"""

import asyncio
from functools import partial

from floodmark.protocol.ids import PartitionKey
from floodmark.replication.replica import Replica, ReplicaContext
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import yield_to_loop
from floodmark.storage.compaction.cleaner import compact
from floodmark.storage.errors import CorruptLog


async def keep_compacting(host: ReplicaContext, replicas: dict[PartitionKey, Replica]) -> None:
    while True:
        await asyncio.sleep(host.config.log_cleaner_backoff_ms / 1000)
        for replica in list(replicas.values()):
            log = replica.log
            if (
                "compact" not in log.config.cleanup_policy
                or log.closed
                or not log.size
                or replica.health.damage
            ):
                continue
            memory = host.config.log_cleaner_dedupe_buffer_size
            try:
                if await compact(
                    log,
                    host.tasks,
                    replica.stable_offset,
                    memory,
                    all_in_sync=partial(_all_in_sync, replica),
                    has_room=lambda: not host.reserve.disk_is_full,
                ):
                    Mark.F11_COMPACTED.reach()
            except CorruptLog as error:
                replica.health.report(error)
            await yield_to_loop()


def _all_in_sync(replica: Replica) -> bool:
    """A leader knows sooner than its ISR shows that a follower has started again from nothing."""
    followers = replica.leadership.followers.values() if replica.leadership else ()
    return len(replica.partition.isr) == len(replica.partition.replicas) and all(
        each.position >= replica.log.cleaned_offset for each in followers
    )
