"""Keeps the state level with `_schemas`, and changes it by compare-and-set.

Instances need no leader. Each writes under a producer id made from the offset at which it saw the
topic end. Of all writes that were decided on the same state, the broker therefore stores the first,
and takes the others for its repetitions. Each writer reads back, and a loser decides again.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec import DecodeError

from floodmark.admin.admin_client import Admin
from floodmark.admin.topics import create_topic, topic_setting
from floodmark.client.connections import Connections
from floodmark.client.errors import AuthorizationError, BrokerError, RetriableError
from floodmark.client.fetching import ConsumerRecord, read_some
from floodmark.client.metadata import topic_id
from floodmark.client.offsets import offsets
from floodmark.client.partition_writer import PartitionWriter
from floodmark.client.retries import with_retries
from floodmark.errors import FloodmarkError
from floodmark.protocol.batch import build_batch
from floodmark.protocol.errors import ErrorCode
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import TOPIC, Entry
from floodmark.registry.state import State
from floodmark.schemas.schema import MAX_SCHEMA_BYTES, Json

logger = logging.getLogger(__name__)

TIMEOUT = 25.0
FIRST_PRODUCER_ID = 2**62
"""Far above any that a cluster hands out."""
SETTINGS = {"cleanup.policy": "compact", "max.message.bytes": str(4 * MAX_SCHEMA_BYTES)}
REPLICAS = 3
PAUSE_AFTER_A_LOSS = 0.005


class Change(NamedTuple):
    reply: Json
    entries: Sequence[Entry]


class _Extent(NamedTuple):
    topic_id: str | None
    offsets: range


class SchemaStore:
    """Each call is made over its caller's connections, so the cluster's ACLs apply to it."""

    def __init__(self, admin: Admin) -> None:
        self._run = admin.run
        self._lock = threading.Lock()
        self._state, self._position = State(), 0
        self._topic_id: str | None = None
        self._is_checked = False

    def transact(self, connections: Connections, decide: Callable[[State], Json]) -> Json:
        """Return what `decide` makes of the newest state. If that is a `Change`, store it first."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            read_before, extent = self._position, self._run(_extent(connections))
            with self._lock:
                if read_before > extent.offsets.stop:
                    # The cluster was restored from a backup.
                    self._start_over(extent)
                self._catch_up(connections, extent)
                if not isinstance(outcome := decide(self._state), Change):
                    return outcome
                if not outcome.entries:
                    return outcome.reply
                if extent.topic_id is None:
                    self._run(_create(connections))
                elif self._commit(connections, outcome.entries):
                    return outcome.reply
            time.sleep(PAUSE_AFTER_A_LOSS)
        raise RegistryError(Code.STORE_ERROR, f"No change to {TOPIC} was committed in time.")

    def _commit(self, connections: Connections, entries: Sequence[Entry]) -> bool:
        if not self._is_checked:
            self._run(_check_compacted(connections))
            self._is_checked = True
        seen = self._position
        self._run(_write(connections, seen, entries))
        following = self._catch_up(connections, self._run(_extent(connections)))
        return [(each.key, each.value) for each in following[: len(entries)]] == list(entries)

    def _catch_up(self, connections: Connections, extent: _Extent) -> list[ConsumerRecord]:
        if extent.topic_id != self._topic_id:
            self._start_over(extent)
        if extent.topic_id is None:
            return []
        seen, start = self._position, max(self._position, extent.offsets.start)
        records, self._position = self._run(_read(connections, start, extent.offsets.stop))
        if seen and len(records) < self._position - seen:
            # Compaction has removed records that were not yet read, and a deletion may be among
            # them.
            self._start_over(extent)
            return [each for each in self._catch_up(connections, extent) if each.offset >= seen]
        for each in records:
            try:
                self._state.apply(each.key or b"", each.value)
            except (DecodeError, LookupError, TypeError, ValueError) as error:
                logger.warning("skipping offset %d of %s: %s", each.offset, TOPIC, error)
        return records

    def _start_over(self, extent: _Extent) -> None:
        self._state, self._position, self._topic_id = State(), 0, extent.topic_id
        self._is_checked = False


async def _extent(connections: Connections) -> _Extent:
    if (found := await topic_id(connections, TOPIC)) is None:
        return _Extent(None, range(0))
    return _Extent(found, (await offsets(connections, TOPIC, [0], TIMEOUT))[0])


async def _read(
    connections: Connections, position: int, end: int
) -> tuple[list[ConsumerRecord], int]:
    """Fetch at least once, so that the broker checks the caller's right to read."""

    async def fetch(start: int) -> tuple[list[ConsumerRecord], int]:
        found, after = await read_some(connections, TOPIC, {0: start}, committed=False)
        if after[0] == start < end:
            raise RetriableError(f"{TOPIC} gives no records at offset {start}")
        return found, after[0]

    records = []
    while True:
        found, position = await with_retries(partial(fetch, position), TIMEOUT)
        records += found
        if position >= end:
            return records, position


async def _write(connections: Connections, seen: int, entries: Sequence[Entry]) -> None:
    batch = build_batch(
        [value for _, value in entries],
        time.time_ns() // 1_000_000,
        keys=[key for key, _ in entries],
        producer_id=FIRST_PRODUCER_ID + seen,
        producer_epoch=0,
        base_sequence=0,
    )
    try:
        await PartitionWriter(connections, TOPIC, 0, TIMEOUT).write([batch])
    except BrokerError as error:
        if error.code == ErrorCode.MESSAGE_TOO_LARGE:
            message = f"The schema exceeds max.message.bytes of {TOPIC}."
            raise RegistryError(Code.SCHEMA_TOO_LARGE, message) from None
        # The winner's batch has another number of records.
        if error.code != ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
            raise
        await asyncio.sleep(PAUSE_AFTER_A_LOSS)


async def _create(connections: Connections) -> None:
    """Brokers that are down can hold replicas too, but Metadata does not list them."""
    for replicas in range(REPLICAS, 0, -1):
        try:
            await create_topic(connections, TOPIC, 1, SETTINGS, True, TIMEOUT, replicas)
            break
        except FloodmarkError:
            if replicas <= len(connections.brokers):
                raise


async def _check_compacted(connections: Connections) -> None:
    with suppress(AuthorizationError):
        if (policy := await topic_setting(connections, TOPIC, "cleanup.policy")) != "compact":
            raise RegistryError(
                Code.STORE_ERROR,
                f"Topic {TOPIC} has cleanup.policy={policy}, and would lose schemas: set it to "
                "compact.",
            )
