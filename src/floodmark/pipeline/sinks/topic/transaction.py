"""The driver's hold on a transactional id."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from floodmark.admin.admin_client import Admin
from floodmark.client import transactions
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import BrokerError
from floodmark.client.transactions import ProducerIdAndEpoch
from floodmark.errors import FloodmarkError
from floodmark.pipeline.topic import Topic
from floodmark.protocol.errors import ErrorCode

TIMEOUT = 60.0
TIMEOUT_WHILE_ENDING = 5.0
# A killed job holds back the topic's readers for this long, so the first try is a short one.
FIRST_TRANSACTION_TIMEOUT_MS = 60_000
MAX_TRANSACTION_TIMEOUT_MS = 900_000
_SEARCH_PRECISION_MS = 500
_FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH)

Result = TypeVar("Result")


class Transactions:
    """One transaction after another, each in an epoch of its own."""

    def __init__(self, topic: Topic, transactional_id: str) -> None:
        self.topic, self.producer = topic, ProducerIdAndEpoch(transactional_id)
        self.timeout_ms = FIRST_TRANSACTION_TIMEOUT_MS
        self.timeout_is_longest = False
        self._opened_at: float | None = None

    def take_over(self) -> None:
        """Abort what an earlier run left open, and fence that run if it is alive."""
        self._take_over_with(self.timeout_ms)

    def add_partitions(self, topic: str, count: int) -> None:
        self.within(
            lambda owner: transactions.add_partitions(owner, self.producer, topic, range(count))
        )

    def within(self, action: Callable[[Coordinator], Awaitable[None]]) -> None:
        """Make a request that is part of the transaction, and opens it if it is the first."""
        self._opened_at = self._opened_at or time.time()
        self.ask(action)

    def commit(self) -> None:
        self.ask(lambda owner: transactions.end(owner, self.producer, commit=True))

    def has_timed_out(self) -> bool:
        return self._opened_at is not None and (
            1000 * (time.time() - self._opened_at) >= self.timeout_ms
        )

    def abort(self, timeout: float = TIMEOUT) -> None:
        """Abort unless the commit got through, and wait until readers see the outcome."""
        if self._opened_at is not None:
            with suppress(BrokerError):
                self.ask(
                    lambda owner: transactions.end(owner, self.producer, commit=False), timeout
                )
        self.finish(timeout)

    def finish(self, timeout: float = TIMEOUT) -> None:
        """Wait until readers see the outcome, and fence the tasks that wrote."""
        try:
            self._next_epoch(self.timeout_ms, timeout)
        except BrokerError as error:
            # A timeout fences too, and the coordinator does not say which it was.
            if error.code in _FENCED and not self.has_timed_out():
                raise taken_over(self.topic) from None
            self.take_over()

    def lengthen_timeout(self) -> None:
        self._take_over_with(MAX_TRANSACTION_TIMEOUT_MS)
        self.timeout_is_longest = True

    def ask(
        self, action: Callable[[Coordinator], Awaitable[Result]], timeout: float = TIMEOUT
    ) -> Result:
        with Admin(self.topic.servers) as admin:
            name = self.producer.transactional_id

            async def ask() -> Result:
                return await action(Coordinator(admin.connections, Kind.TRANSACTION, name, timeout))

            return admin.run(ask())

    def _take_over_with(self, timeout_ms: int) -> None:
        """A job may not read the cluster's limit on timeouts, so it finds that by bisection."""
        self.producer = ProducerIdAndEpoch(self.producer.transactional_id)
        accepted, refused = 0, timeout_ms + 1
        while not accepted or refused - accepted > _SEARCH_PRECISION_MS:
            try:
                self._next_epoch(timeout_ms)
                accepted = timeout_ms
            except BrokerError as error:
                if error.code != ErrorCode.INVALID_TRANSACTION_TIMEOUT or timeout_ms <= 1:
                    raise
                refused, self.timeout_is_longest = timeout_ms, True
            timeout_ms = (accepted + refused) // 2

    def _next_epoch(self, transaction_timeout_ms: int, timeout: float = TIMEOUT) -> None:
        self.producer = self.ask(
            lambda owner: transactions.init_producer(owner, self.producer, transaction_timeout_ms),
            timeout,
        )
        self.timeout_ms, self._opened_at = transaction_timeout_ms, None


def taken_over(topic: Topic) -> FloodmarkError:
    return FloodmarkError(f"another run of this job has taken over writing to topic {topic.name}")
