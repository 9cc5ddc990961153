"""The transactions of one partition of `__transaction_state`."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import json

from floodmark.coordination.shard import Shard
from floodmark.protocol.batch import Header, Record
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.markers import Marker
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.world import Random
from floodmark.transactions import state
from floodmark.transactions.markers import send_markers
from floodmark.transactions.producer_ids import Exhausted, ProducerIds
from floodmark.transactions.state import State, Transaction

ENDING_TIMEOUT = 2.0
"""A request waits this long for the previous transaction's markers, which beats backing off."""


class TransactionShard(Shard):
    def __init__(self, replica: Replica, random: Random, peers: Peers, ids: ProducerIds) -> None:
        super().__init__(replica, random)
        self.transactions: dict[str, Transaction] = {}
        self.ids = ids
        self._peers = peers

    def replay(self, header: Header, record: Record) -> None:
        name = (record.key or b"").decode()
        if record.value is None:
            self.transactions.pop(name, None)
        else:
            self.transactions[name] = json.decode(record.value, type=Transaction)

    def begin(self) -> None:
        for name, transaction in self.transactions.items():
            if transaction.is_ending:
                Mark.X2_END_RESUMED.reach()
                self.tasks.start(self._finish(name))
        config = self.config
        self.every(
            config.transaction_abort_timed_out_transaction_cleanup_interval_ms,
            self._names,
            self._abort_if_late,
        )
        self.every(
            config.transaction_remove_expired_transaction_cleanup_interval_ms,
            self._names,
            self._forget_if_unused,
        )

    async def change(
        self, name: str, decide: Callable[[Transaction | None, int], Transaction]
    ) -> Transaction:
        """Decide on a transaction that is not in the middle of ending, and commit the result."""

        def settled() -> bool:
            return (
                self.closed
                or name not in self.transactions
                or not self.transactions[name].is_ending
            )

        while True:
            if not await self.changed.until(settled, ENDING_TIMEOUT):
                raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
            self.check_writable()
            try:
                new = decide(self.transactions.get(name), self.clock.wall_milliseconds())
            except Exhausted:
                await self.ids.refill()
                continue
            except ApiError:
                # Such a refusal ends a producer, so it must not rest on a state that may be lost.
                await self.committed()
                raise
            self._store(name, new)
            await self.committed()
            return new

    def _names(self) -> list[str]:
        return list(self.transactions)

    def _store(self, name: str, new: Transaction) -> None:
        if new != self.transactions.get(name):
            self.write([(name.encode(), json.encode(new))])
            self.transactions[name] = new
            self.changed.notify()
            if new.is_ending:
                self.tasks.start(self._finish(name))

    async def _finish(self, name: str) -> None:
        ending, serial = self.transactions[name], self.replica.log.end_offset
        # X2: no partition may learn of an outcome that the next coordinator could decide otherwise.
        while await self.replica.committed(self.config.offsets_commit_timeout_ms / 1000):
            if not self.is_current:
                return
        marker = Marker(*ending.producer, ending.state is State.PREPARE_COMMIT, self.epoch)
        await send_markers(
            self._peers, self.host.image, self.tasks, marker, serial, ending.partitions
        )
        if self.is_current:
            self._store(name, state.complete(ending, self.clock.wall_milliseconds()))

    def _abort_if_late(self, name: str) -> None:
        old, now = self.transactions.get(name), self.clock.wall_milliseconds()
        if old is None or old.state is not State.ONGOING or now - old.started_at <= old.timeout_ms:
            return
        Mark.X5_TIMED_OUT.reach()
        try:
            self._store(name, state.end_with_new_epoch(old, False, now, self.ids.take))
        except Exhausted:
            self.tasks.start(self._refill_for_next_time())

    async def _refill_for_next_time(self) -> None:
        with suppress(ApiError):
            await self.ids.refill()

    def _forget_if_unused(self, name: str) -> None:
        old, now = self.transactions.get(name), self.clock.wall_milliseconds()
        if old is None or old.is_ending or old.state is State.ONGOING:
            return
        if now - old.updated_at > self.config.transactional_id_expiration_ms:
            self.write([(name.encode(), None)])
            del self.transactions[name]


def known(transaction: Transaction | None) -> Transaction:
    if transaction is None:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    return transaction
