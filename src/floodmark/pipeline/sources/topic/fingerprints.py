"""Notices that a partition is no longer the log that a job has read.

After a restore from a backup, or an unclean election, other records take the offsets of lost
ones. The topic's id stays, and its leader epochs can repeat. So a job remembers the last record
that it read, and looks for it before it reads on.
"""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from floodmark.admin.admin_client import Admin
from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError
from floodmark.client.fetching import fetch_batches
from floodmark.client.metadata import existing_topic
from floodmark.client.offsets import list_offsets_at
from floodmark.client.retries import with_retries
from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.store import AFTER_A_RESTORE
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.topic import Topic
from floodmark.protocol.batch import read_records
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.offset_queries import LARGEST_TIMESTAMP

_TIMEOUT = 30.0


class Fingerprint(NamedTuple):
    end: int
    last_record: str | None
    """A hash of the record just before `end`, unless that was gone already."""
    max_timestamp: int
    """No record before `end` is later. It is -1 if the broker could not tell."""


def take(topic: Topic, ends: Sequence[int], earlier: Sequence[Fingerprint]) -> list[Fingerprint]:
    """Return one for each partition. Where the end has not moved, the earlier one stays."""

    async def one(connections: Connections, index: int, end: int) -> Fingerprint:
        if index < len(earlier) and earlier[index].end == end:
            return earlier[index]
        last_record = await _hash_at(connections, topic, index, end - 1)
        _, max_timestamp = await _look_up(connections, topic, index, LARGEST_TIMESTAMP)
        return Fingerprint(end, last_record, max_timestamp)

    async def everywhere(connections: Connections) -> list[Fingerprint]:
        return await asyncio.gather(*(one(connections, *each) for each in enumerate(ends)))

    with Admin(topic.servers) as admin:
        return admin.run(everywhere(admin.connections))


def verify(topic: Topic, fingerprints: Sequence[Fingerprint]) -> None:
    async def has_changed(connections: Connections, index: int, known: Fingerprint) -> bool:
        if (found := await _hash_at(connections, topic, index, known.end - 1)) is not None:
            return found != known.last_record
        if known.max_timestamp < 0:
            return False
        # Compaction or retention took that record. Those that remain cannot have become later.
        offset, _ = await _look_up(connections, topic, index, known.max_timestamp + 1)
        return 0 <= offset < known.end

    async def everywhere(connections: Connections) -> Mapping[int, bool]:
        checks = (has_changed(connections, *each) for each in enumerate(fingerprints))
        return dict(enumerate(await asyncio.gather(*checks)))

    with Admin(topic.servers) as admin:
        verifications = admin.run(everywhere(admin.connections))
    for index in filter(verifications.get, verifications):
        raise FloodmarkError(
            f"{topic.name}-{index} has changed since this job read it up to offset "
            f"{fingerprints[index].end:,}: the cluster was restored from a backup, or lost "
            f"records, and going on would skip those that took their place. "
            f"{AFTER_A_RESTORE}"
        )


async def _hash_at(connections: Connections, topic: Topic, index: int, offset: int) -> str | None:
    """Only what compaction leaves as it is goes into the hash."""
    if offset < 0:
        return None
    try:
        [(header, batch), *_] = await with_retries(
            lambda: fetch_batches(connections, topic.name, index, offset, max_bytes=1),
            _TIMEOUT,
            through_outage=True,
        )
    except BrokerError as error:
        if error.code == ErrorCode.OFFSET_OUT_OF_RANGE:
            return None
        raise FloodmarkError(str(error)) from error
    for record in read_records(header, batch):
        if record.offset == offset:
            return short_hash(repr((header.leader_epoch, header.producer_id, *record)))
    return None


async def _look_up(
    connections: Connections, topic: Topic, index: int, timestamp: int
) -> tuple[int, int]:
    async def attempt() -> tuple[int, int]:
        described = await existing_topic(connections, topic.name)
        answers = await list_offsets_at(connections, topic.name, [described[index]], timestamp)
        return answers[index].offset, answers[index].timestamp

    return await with_retries(attempt, _TIMEOUT, through_outage=True)
