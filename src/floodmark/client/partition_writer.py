"""Writing record batches to a partition's leader."""

import asyncio
from collections import deque
from collections.abc import Iterable
from itertools import islice

from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError, RetriableError, check_allowed
from floodmark.client.metadata import leader_address
from floodmark.client.retries import with_retries
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import produce
from floodmark.runtime.world import Address

REQUEST_TIMEOUT = 30.0
# A broker knows a repeat only among a producer's last five batches.
MAX_IN_FLIGHT = 5
# The newest versions that name topics. A later Produce would also change the transaction protocol.
PRODUCE_VERSION, FETCH_VERSION = 11, 12
PASSING = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
}


class PartitionWriter:
    """After a failure it sends the same bytes again, so only batches with sequences come once."""

    def __init__(
        self,
        connections: Connections,
        topic: str,
        index: int,
        timeout: float,
        transactional_id: str | None = None,
    ) -> None:
        self._connections, self._topic, self._index = connections, topic, index
        self._timeout, self._transactional_id = timeout, transactional_id
        self._leader: Address | None = None
        self._waiting: deque[memoryview] = deque()

    async def write(self, batches: Iterable[memoryview]) -> None:
        self._waiting += batches
        while self._waiting:
            await with_retries(self._write_some, self._timeout, through_outage=True)

    async def _write_some(self) -> None:
        # The first goes alone: a broker that has not seen the producer takes any sequence, and
        # requests that wait for a connection may overtake each other.
        window = MAX_IN_FLIGHT if self._leader else 1
        leader = self._leader or await leader_address(self._connections, self._topic, self._index)
        self._leader = None
        sending = [self._send(leader, batch) for batch in islice(self._waiting, window)]
        for failure in await asyncio.gather(*sending, return_exceptions=True):
            if failure is not None:
                raise failure
            self._waiting.popleft()
        self._leader = leader

    async def _send(self, leader: Address, batch: memoryview) -> None:
        data = produce.PartitionProduceData(index=self._index, records=batch)
        request = produce.ProduceRequest(
            transactional_id=self._transactional_id,
            acks=-1,
            timeout_ms=round(REQUEST_TIMEOUT * 500),
            topic_data=[produce.TopicProduceData(name=self._topic, partition_data=[data])],
        )
        reply = await self._connections.request_at(
            leader, produce.API, request, REQUEST_TIMEOUT, PRODUCE_VERSION
        )
        [answer] = reply.responses[0].partition_responses
        if answer.error_code in PASSING:
            why = f" ({answer.error_message})" if answer.error_message else ""
            raise RetriableError(
                f"{self._topic}-{self._index}: {error_name(answer.error_code)}{why}"
            )
        if answer.error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED:
            check_allowed(f"write to topic {self._topic}", answer.error_code)
        if answer.error_code:
            reasons = [each.batch_index_error_message for each in answer.record_errors]
            reason = next(filter(None, reasons), answer.error_message)
            raise BrokerError(f"a write to {self._topic}-{self._index}", answer.error_code, reason)
