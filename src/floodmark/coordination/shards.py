"""Keeps a shard for each partition of an internal topic that this broker leads."""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

from floodmark.coordination.shard import Shard
from floodmark.metadata.image import Image
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.replica import Replica

Kind = TypeVar("Kind", bound=Shard)

LOAD_TIMEOUT = 0.5
"""Most loads take less time than a client would back off for."""
RELOAD_INTERVAL = 5.0
MAX_ID_BYTES = 32_767


def partition_for(image: Image, topic_name: str, key: str) -> PartitionKey | None:
    """Return the partition that holds a group or a transactional id, as Kafka would choose it."""
    topic = image.topics_by_name.get(topic_name)
    if topic is None:
        return None
    return topic.topic_id, _java_hash(key[:MAX_ID_BYTES]) % len(topic.partitions)


@lru_cache(maxsize=1024)
def _java_hash(key: str) -> int:
    value = 0
    for (unit,) in struct.iter_unpack(">H", key.encode("utf-16-be")):
        value = (31 * value + unit) & 0xFFFFFFFF
    return min(value, 2**32 - value) % 2**31


class Shards(Generic[Kind]):
    def __init__(
        self, replicas: ReplicaManager, topic_name: str, make: Callable[[Replica], Kind]
    ) -> None:
        self._replicas = replicas
        self._topic_name = topic_name
        self._make = make
        self._shards: dict[PartitionKey, Kind] = {}
        replicas.host.tasks.start(self._follow_leaderships())

    async def of(self, name: str) -> Kind:
        """Return the loaded shard for a group or a transactional id, or refuse."""
        replicas = self._replicas
        key = partition_for(replicas.image, self._topic_name, name)
        shard = self._shards.get(key) if key else None
        if shard is None or not shard.is_current:
            await replicas.caught_up(LOAD_TIMEOUT)
            self._reconcile()
            shard = self._shards.get(key) if key else None
        if shard is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        if shard.host.reserve.is_half_used:
            full = shard.replica.refuse_for_a_full_disk()
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, full.message)
        return await self._when_loaded(shard)

    async def all(self) -> list[Kind]:
        return [await self._when_loaded(each) for each in list(self._shards.values())]

    async def _when_loaded(self, shard: Kind) -> Kind:
        if not shard.loaded:
            await shard.changed.until(lambda: shard.loaded or shard.closed, LOAD_TIMEOUT)
        if not shard.is_current:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        if not shard.loaded:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        shard.catch_up()
        return shard

    async def _follow_leaderships(self) -> None:
        try:
            while True:
                self._reconcile()
                # A shard may also close by itself.
                await self._replicas.applied.wait(RELOAD_INTERVAL)
        finally:
            for shard in self._shards.values():
                shard.close()

    def _reconcile(self) -> None:
        for key in [key for key, shard in self._shards.items() if not shard.is_current]:
            self._shards.pop(key).close()
        if (topic := self._replicas.image.topics_by_name.get(self._topic_name)) is None:
            return
        for index, partition in enumerate(topic.partitions):
            replica = self._replicas.replicas.get(key := (topic.topic_id, index))
            if key in self._shards or replica is None or replica.leadership is None:
                continue
            if replica.partition.leader_epoch == partition.leader_epoch:
                shard = self._shards[key] = self._make(replica)
                shard.tasks.start(shard.load())
