"""The driver's hold on a transactional id, and the marker that says which batch comes next."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from floodmark.admin import groups, transactions
from floodmark.admin.client import Admin
from floodmark.admin.coordinators import Coordinator, Kind, Refused
from floodmark.admin.transactions import Producer
from floodmark.errors import FloodmarkError
from floodmark.pipeline.topic import Topic
from floodmark.protocol.errors import ErrorCode

PATIENCE = 60.0
PARTING_PATIENCE = 5.0
# A killed job holds back the topic's readers for this long, so the first try is a short one.
USUAL_TIMEOUT_MS = 60_000
LONGEST_TIMEOUT_MS = 900_000
_FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH)

Result = TypeVar("Result")


class Transactions:
    """One transaction after another, each in an epoch of its own."""

    def __init__(self, topic: Topic, transactional_id: str, marker_group: str) -> None:
        self.producer = Producer(transactional_id)
        self._topic, self._marker_group = topic, marker_group
        self._timeout_ms = USUAL_TIMEOUT_MS
        self._opened_at: float | None = None

    def take_over(self) -> None:
        """Abort what an earlier run left open, and fence that run if it is alive."""
        self.producer = Producer(self.producer.transactional_id)
        while True:
            try:
                return self._next_epoch()
            except Refused as refusal:
                if refusal.code != ErrorCode.INVALID_TRANSACTION_TIMEOUT or self._timeout_ms < 1000:
                    raise
                self._timeout_ms //= 2

    def marker(self) -> int | None:
        """Return the first batch that has not arrived, or None if the cluster does not know."""
        notes = self._ask(lambda _, group: groups.committed_notes(group, self._topic.name, [0]))
        return int(notes[0]) if notes else None

    def open(self, partitions: int) -> None:
        self._opened_at = time.time()
        self._ask(
            lambda owner, _: transactions.add_partitions(
                owner, self.producer, self._topic.name, range(partitions)
            )
        )

    def mark(self, next_batch: int) -> None:
        self._opened_at = self._opened_at or time.time()
        self._ask(
            lambda owner, group: transactions.add_note(
                owner, group, self.producer, self._topic.name, str(next_batch)
            )
        )

    def commit(self) -> None:
        self._ask(lambda owner, _: transactions.end(owner, self.producer, commit=True))

    def settle(self, patience: float = PATIENCE) -> None:
        """Abort unless the commit got through, and wait until readers see the outcome."""
        if self._opened_at is not None:
            with suppress(Refused):
                self._ask(
                    lambda owner, _: transactions.end(owner, self.producer, commit=False), patience
                )
        self.finish(patience)

    def finish(self, patience: float = PATIENCE) -> None:
        """Wait until readers see the outcome, and fence the tasks that wrote."""
        try:
            self._next_epoch(patience)
        except Refused as refusal:
            # A timeout fences too, and the coordinator does not say which it was.
            age_ms = 1000 * (time.time() - (self._opened_at or time.time()))
            if age_ms >= self._timeout_ms:
                self._timeout_ms = LONGEST_TIMEOUT_MS
            elif refusal.code in _FENCED:
                raise FloodmarkError(
                    f"another run of this job has taken over writing to topic {self._topic.name}"
                ) from None
            self.take_over()

    def forget(self) -> None:
        """Remove the marker of a job that will not run again. Left behind, it would expire."""
        with suppress(Refused, FloodmarkError):
            self._ask(lambda _, group: groups.delete_group(group), PARTING_PATIENCE)

    def _next_epoch(self, patience: float = PATIENCE) -> None:
        self.producer = self._ask(
            lambda owner, _: transactions.next_epoch(owner, self.producer, self._timeout_ms),
            patience,
        )
        self._opened_at = None

    def _ask(
        self,
        action: Callable[[Coordinator, Coordinator], Awaitable[Result]],
        patience: float = PATIENCE,
    ) -> Result:
        with Admin(self._topic.servers) as admin:
            name = self.producer.transactional_id
            owner = Coordinator(admin.connections, Kind.TRANSACTION, name, patience)
            group = Coordinator(admin.connections, Kind.GROUP, self._marker_group, patience)

            async def ask() -> Result:
                return await action(owner, group)

            return admin.run(ask())
