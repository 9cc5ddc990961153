"""Mends a damaged replica, and moves work away from a full disk.

A leader first hands over to a replica that can do what it cannot. A follower has the leader check
all that it is about to lose, stops being electable, and only then cuts its log before the damage
and copies the rest again. Without a good copy nothing is cut, and the search goes on (D2-D4, D6).
"""

import asyncio
import logging

from floodmark.metadata.records import NO_LEADER
from floodmark.network.client import Unreachable
from floodmark.protocol import private
from floodmark.raft.channel import ControllerChannel
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Backoff
from floodmark.storage.damage import Damage, examine
from floodmark.storage.log import Log

logger = logging.getLogger(__name__)

TIMEOUT = 10.0
MAX_REQUESTS_AT_ONCE = 8
MIN_FAILED_SEARCHES = 3
"""A replica that is busy or starting must not have readers told that there is no good copy."""


def _matters(damage: Damage, log: Log) -> bool:
    return damage.end_offset > min(log.start_offset, log.producers_offset)


class Repairs:
    def __init__(self, manager: ReplicaManager, peers: Peers, channel: ControllerChannel) -> None:
        self._manager, self._host = manager, manager.host
        self._peers, self._channel = peers, channel
        self._under_way: set[Replica] = set()
        self._asking = asyncio.Semaphore(MAX_REQUESTS_AT_ONCE)
        manager.on_trouble = self._begin

    def _begin(self, replica: Replica) -> None:
        if replica not in self._under_way:
            self._under_way.add(replica)
            self._host.tasks.start(self._look_after(replica))

    async def _look_after(self, replica: Replica) -> None:
        health, log = replica.health, replica.log
        backoff, failures, truncations = Backoff(0.1, 1), 0, log.truncations
        while not log.closed and not health.is_good:
            if truncations != log.truncations:
                # What was damaged may be gone, and other batches be in its place.
                truncations = log.truncations
                health.suspects |= dict.fromkeys(each.path for each in health.damage)
            await self._examine(replica)
            if not health.damage and log.producers_offset < log.end_offset:
                await replica.settle()
            if health.damage:
                mend = self._hand_over if replica.leadership else self._copy_again
                failures = 0 if await mend(replica) else failures + 1
                health.has_no_good_copy = failures >= MIN_FAILED_SEARCHES
            if health.refused_a_write:
                await self._leave_full_disk(replica)
            await asyncio.sleep(backoff.next())
        health.has_no_good_copy = False
        self._under_way.remove(replica)

    async def _examine(self, replica: Replica) -> None:
        health, log = replica.health, replica.log
        while health.suspects:
            path = next(iter(health.suspects))
            found = await examine(log, path)
            del health.suspects[path]
            if not found and not any(each.path == path for each in health.damage):
                logger.warning(
                    "%s: a read failed in %s, whose batches are sound", replica.name, path
                )
            for each in found:
                if each not in health.damage and _matters(each, log):
                    logger.error("%s: looking for a good copy", each)
            examined = {path, *(each.path for each in found)}
            health.damage = [each for each in health.damage if each.path not in examined] + found
        health.damage = [each for each in health.damage if _matters(each, log)]

    async def _hand_over(self, replica: Replica) -> bool:
        """Return False if no other replica that could lead can read what this one cannot."""
        health, partition = replica.health, replica.partition
        offset = min(each.offset for each in health.damage)
        readers = {}
        for candidate in self._candidates(partition.isr + partition.elr):
            if answer := await self._check(replica, candidate, offset, offset + 1):
                readers[candidate] = answer.has_damage
        if not readers:
            return False
        successor = min(readers, key=readers.__getitem__)
        # Two replicas that are damaged in different places take turns only as readers need it.
        if not readers[successor] or health.refused_a_read:
            health.refused_a_read = False
            if await self._step_down(replica, partition.leader_epoch, successor=successor):
                # At once, before leadership can return to this replica as the preferred one.
                await self._manager.applied.until(
                    lambda: replica.partition is not partition, TIMEOUT
                )
                if replica.leadership is None and not replica.log.closed:
                    await self._copy_again(replica)
        return True

    async def _copy_again(self, replica: Replica) -> bool:
        """Return False if the leader cannot replace all that the cut would take."""
        log, partition = replica.log, replica.partition
        offset = min(each.segment_offset for each in replica.health.damage)
        # A compacted log may have to be copied from its start (K5).
        first = 0 if "compact" in log.config.cleanup_policy else offset
        truncations = log.truncations
        if partition.leader == NO_LEADER or not await self._check(
            replica, partition.leader, first, log.end_offset
        ):
            return False
        with self._manager.not_fetching(replica):
            if await self._become_ineligible(replica, partition.leader_epoch) and (
                truncations == log.truncations
            ):
                logger.warning("%s: copying again from offset %d", replica.name, offset)
                Mark.D4_DAMAGE_CUT.reach()
                log.truncate(offset)
                replica.health.damage.clear()
                replica.follow_high_watermark(replica.high_watermark)
                await replica.settle()
        return True

    async def _become_ineligible(self, replica: Replica, leader_epoch: int) -> bool:
        left = await self._step_down(replica, leader_epoch, will_cut=True)
        # In a still later epoch, it may have reported its whole log for an unclean recovery.
        return (
            left and not replica.log.closed and replica.partition.leader_epoch <= leader_epoch + 1
        )

    async def _leave_full_disk(self, replica: Replica) -> None:
        replica.health.refused_a_write, partition = False, replica.partition
        if replica.leadership is None:
            if self._host.config.node_id in partition.isr and replica.is_stalled_by_a_full_disk:
                await self._step_down(replica, partition.leader_epoch)
            return
        for candidate in self._candidates(partition.isr):
            answer = await self._check(replica, candidate, 0, 0)
            if answer and not answer.disk_is_full:
                await self._step_down(replica, partition.leader_epoch, successor=candidate)
                return

    def _candidates(self, electable: tuple[int, ...]) -> list[int]:
        others = self._host.image.active_brokers() - {self._host.config.node_id}
        return [each for each in electable if each in others]

    async def _check(
        self, replica: Replica, broker_id: int, offset: int, end_offset: int
    ) -> private.CheckLogResponse | None:
        """Return the last reply, if that broker can read all that it has of these offsets."""
        topic_id, index = replica.key
        while True:
            request = private.CheckLogRequest(
                topic_id=topic_id, partition_index=index, offset=offset, end_offset=end_offset
            )
            async with self._asking:
                answer = await self._peers.ask(broker_id, private.CHECK_LOG, request, TIMEOUT)
            if answer is None or answer.error_code:
                return None
            if (offset := answer.next_offset) >= end_offset:
                return answer

    async def _step_down(
        self, replica: Replica, leader_epoch: int, *, successor: int = -1, will_cut: bool = False
    ) -> bool:
        request = private.StepDownRequest(
            broker_id=self._host.config.node_id,
            broker_epoch=self._host.broker_epoch,
            topic_id=replica.key[0],
            partition_index=replica.key[1],
            leader_epoch=leader_epoch,
            successor=successor,
            will_cut=will_cut,
            is_damaged=bool(replica.health.damage),
        )
        try:
            async with self._asking:
                timeout = self._channel.request_timeout
                answer = await self._channel.request(private.STEP_DOWN, request, timeout)
        except Unreachable:
            return False
        return not answer.error_code
