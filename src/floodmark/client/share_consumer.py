"""A member of a share group. What it has been given and does not accept goes to another member."""

import asyncio
from contextlib import suppress
from random import SystemRandom

from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import BrokerError, RetriableError, check_reply
from floodmark.client.fetching import REPLY_BYTES, ConsumerRecord, intact_batches, records_in
from floodmark.client.metadata import existing_topic
from floodmark.client.partition_writer import PASSING
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.network.client import Unreachable
from floodmark.protocol.batch import CONTROL
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import id_text, new_id
from floodmark.protocol.messages import share_acknowledge, share_fetch, share_group_heartbeat
from floodmark.protocol.shares import (
    CLOSING,
    JOINING,
    LEAVING,
    OPENING,
    RECORD_LIMIT,
    Acknowledgement,
)
from floodmark.runtime.world import Address

TIMEOUT = 30.0
_LOST_MEMBERSHIP = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_MEMBER_EPOCH)
_PASSING = {
    *PASSING,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.SHARE_SESSION_NOT_FOUND,
    ErrorCode.INVALID_SHARE_SESSION_EPOCH,
}


class ShareConsumer:
    def __init__(self, connections: Connections, group: str, topic: str) -> None:
        self._connections, self._group, self._topic = connections, group, topic
        self._coordinator = Coordinator(connections, Kind.GROUP, group, TIMEOUT)
        self._member_id, self._epoch = id_text(new_id(SystemRandom())), JOINING
        self._heartbeat_due = 0.0
        self._topic_id = b""
        self.partitions: list[int] = []
        self._turn = 0
        self._sessions: dict[Address, tuple[int, list[int]]] = {}
        """By broker: the epoch of the next request, and the session's partitions."""
        self._held: tuple[Address, list[share_acknowledge.AcknowledgePartition]] | None = None

    async def acquire(self, most: int, wait_ms: int) -> list[ConsumerRecord]:
        """Ask each leader in turn until one has records. Call `accept` before the next time."""
        if asyncio.get_running_loop().time() >= self._heartbeat_due:
            await self._heartbeat()
        described = await existing_topic(self._connections, self._topic)
        by_leader = dict[Address, list[int]]()
        for each in (each for each in described if each.index in self.partitions):
            if each.leader not in self._connections.brokers:
                raise RetriableError(f"{self._topic}-{each.index} has no leader")
            by_leader.setdefault(self._connections.brokers[each.leader], []).append(each.index)
        if not by_leader:
            await asyncio.sleep(wait_ms / 1000)
        for _ in by_leader:
            self._turn += 1
            address, indexes = list(by_leader.items())[self._turn % len(by_leader)]
            if records := await self._fetch(address, indexes, most, wait_ms // len(by_leader)):
                return records
        return []

    async def accept(self) -> bool:
        """Accept all that was last acquired. Return False if some of it may come again."""
        if self._held is None:
            return True
        (address, partitions), self._held = self._held, None
        epoch, indexes = self._sessions.pop(address)
        request = share_acknowledge.ShareAcknowledgeRequest(
            group_id=self._group,
            member_id=self._member_id,
            share_session_epoch=epoch,
            topics=[
                share_acknowledge.AcknowledgeTopic(topic_id=self._topic_id, partitions=partitions)
            ],
        )
        try:
            reply = await self._connections.request_at(
                address, share_acknowledge.API, request, REQUEST_TIMEOUT
            )
        except Unreachable:
            return False
        if reply.error_code:
            return False
        self._sessions[address] = epoch + 1, indexes
        return not any(each.error_code for topic in reply.responses for each in topic.partitions)

    async def leave(self) -> None:
        request = share_acknowledge.ShareAcknowledgeRequest(
            group_id=self._group, member_id=self._member_id, share_session_epoch=CLOSING
        )
        for address in self._sessions:
            with suppress(Unreachable):
                await self._connections.request_at(
                    address, share_acknowledge.API, request, REQUEST_TIMEOUT
                )
        if self._epoch != JOINING:
            self._epoch = LEAVING
            await self._heartbeat()

    async def _heartbeat(self) -> None:
        api = share_group_heartbeat.API
        request = share_group_heartbeat.ShareGroupHeartbeatRequest(
            group_id=self._group,
            member_id=self._member_id,
            member_epoch=self._epoch,
            subscribed_topic_names=[self._topic],
        )
        try:
            reply = await self._coordinator.ask(
                api, api.newest, request, lambda reply: [reply.error_code]
            )
        except BrokerError as error:
            if error.code not in _LOST_MEMBERSHIP:
                raise
            self._epoch, self.partitions = JOINING, []
            return
        self._epoch = reply.member_epoch
        if reply.assignment is not None:
            self.partitions = []
            for each in reply.assignment.topic_partitions:
                self._topic_id, self.partitions = each.topic_id, sorted(each.partitions)
        wait = reply.heartbeat_interval_ms / 1000 if self.partitions else 0
        self._heartbeat_due = asyncio.get_running_loop().time() + wait

    async def _fetch(
        self, address: Address, indexes: list[int], most: int, wait_ms: int
    ) -> list[ConsumerRecord]:
        epoch, before = self._sessions.pop(address, (OPENING, indexes))
        epoch = epoch if before == indexes else OPENING
        wanted = [share_fetch.FetchPartition(partition_index=each) for each in indexes]
        request = share_fetch.ShareFetchRequest(
            group_id=self._group,
            member_id=self._member_id,
            share_session_epoch=epoch,
            max_wait_ms=wait_ms,
            max_bytes=REPLY_BYTES,
            max_records=most,
            batch_size=most,
            share_acquire_mode=RECORD_LIMIT,
            topics=[share_fetch.FetchTopic(topic_id=self._topic_id, partitions=wanted)],
        )
        reply = await self._connections.request_at(
            address, share_fetch.API, request, REQUEST_TIMEOUT
        )
        self._check(reply.error_code, reply.error_message)
        self._sessions[address] = epoch + 1, indexes
        answers = [each for topic in reply.responses for each in topic.partitions]
        if not (acquired := [each for each in answers if each.acquired_records]):
            for each in answers:
                self._check(each.error_code, each.error_message)
        self._held = (address, list(map(_accepting, acquired))) if acquired else None
        return [
            record
            for answer in acquired
            for header, batch in intact_batches(self._topic, answer)
            if not header.attributes & CONTROL
            for record in records_in(answer.partition_index, header, batch)
            if any(
                each.first_offset <= record.offset <= each.last_offset
                for each in answer.acquired_records
            )
        ]

    def _check(self, code: int, message: str | None) -> None:
        if code in _PASSING:
            raise RetriableError(f"{self._topic}: {ErrorCode(code).name}")
        check_reply(f"read topic {self._topic} in share group {self._group}", code, message)


def _accepting(answer: share_fetch.PartitionData) -> share_acknowledge.AcknowledgePartition:
    batches = [
        share_acknowledge.AcknowledgementBatch(
            first_offset=each.first_offset,
            last_offset=each.last_offset,
            acknowledge_types=[Acknowledgement.ACCEPT],
        )
        for each in answer.acquired_records
    ]
    return share_acknowledge.AcknowledgePartition(
        partition_index=answer.partition_index, acknowledgement_batches=batches
    )
