"""Commit markers: how many of a job's batches a topic holds, written in each batch's transaction.

A job with a checkpoint keeps its marker in a compacted topic, where it never expires. The key is
`TOPIC/TOPIC_ID/JOB_ID`, and the value is JSON with `batches` and the `checkpoint`'s address.
"""

import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from floodmark.admin import topics
from floodmark.admin.admin_client import Admin
from floodmark.admin.groups import delete_group
from floodmark.client import group_offsets
from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import BrokerError
from floodmark.client.fetching import fetch_batches
from floodmark.client.partition_writer import PartitionWriter
from floodmark.client.retries import with_retries
from floodmark.client.transactions import commit_metadata
from floodmark.errors import FloodmarkError
from floodmark.pipeline.sinks.topic.transaction import TIMEOUT, TIMEOUT_WHILE_ENDING, Transactions
from floodmark.pipeline.topic import Topic
from floodmark.protocol.batch import CONTROL, TRANSACTIONAL, Record, build_batch, read_records
from floodmark.protocol.markers import read_marker

COMMITS_TOPIC = "_floodmark_commits"
# Every job reads it whole as it starts, and only a closed segment is compacted.
_SETTINGS = {"cleanup.policy": "compact", "segment.bytes": str(1024 * 1024)}
_REPLICAS = 3

Result = TypeVar("Result")


class Marker(Protocol):
    def read(self) -> int | None:
        """Call this only while the job has no open transaction."""

    def write(self, transactions: Transactions, batches: int) -> None: ...


@dataclass(frozen=True, slots=True)
class TopicMarker:
    topic: Topic
    job_id: str
    checkpoint: str

    def read(self) -> int | None:
        marker = markers_of(self.topic).get(self.job_id)
        return None if marker is None else int(marker["batches"])

    def write(self, transactions: Transactions, batches: int) -> None:
        transactions.add_partitions(COMMITS_TOPIC, 1)
        producer = transactions.producer
        batch = build_batch(
            [json.dumps({"batches": batches, "checkpoint": self.checkpoint}).encode()],
            time.time_ns() // 1_000_000,
            keys=[_prefix(self.topic) + self.job_id.encode()],
            attributes=TRANSACTIONAL,
            producer_id=producer.id,
            producer_epoch=producer.epoch,
            base_sequence=0,
        )
        transactions.within(
            lambda owner: PartitionWriter(
                owner.connections, COMMITS_TOPIC, 0, TIMEOUT, producer.transactional_id
            ).write([batch])
        )


@dataclass(frozen=True, slots=True)
class GroupMarker:
    """The metadata of a group's offset, which expires with the group's offsets.

    That is long enough for a run without a checkpoint. Version 1 checkpoints had theirs here too.
    """

    topic: Topic
    group: str

    def read(self) -> int | None:
        found = self._ask(
            lambda group: group_offsets.committed_metadata(group, self.topic.name), TIMEOUT
        )
        return None if found is None else int(found)

    def write(self, transactions: Transactions, batches: int) -> None:
        transactions.within(
            lambda owner: commit_metadata(
                owner,
                Coordinator(owner.connections, Kind.GROUP, self.group, TIMEOUT),
                transactions.producer,
                self.topic.name,
                str(batches),
            )
        )

    def delete(self) -> None:
        with suppress(BrokerError, FloodmarkError):
            self._ask(delete_group, TIMEOUT_WHILE_ENDING)

    def _ask(self, action: Callable[[Coordinator], Awaitable[Result]], timeout: float) -> Result:
        with Admin(self.topic.servers) as admin:

            async def ask() -> Result:
                return await action(Coordinator(admin.connections, Kind.GROUP, self.group, timeout))

            return admin.run(ask())


def create_commits_topic(output: Topic) -> None:
    """It must outlast the failures that the output does, whatever the cluster's default is."""
    with Admin(output.servers) as admin:
        if admin.describe_topic(COMMITS_TOPIC) is None:
            needed = max(
                (len(each.replicas) for each in admin.describe_topic(output.name) or ()), default=1
            )
            replicas = min(max(needed, _REPLICAS), len(admin.connections.brokers))
            admin.run(
                topics.create_topic(
                    admin.connections,
                    COMMITS_TOPIC,
                    1,
                    _SETTINGS,
                    True,
                    TIMEOUT,
                    max(replicas, needed),
                )
            )


def markers_of(topic: Topic) -> dict[str, dict[str, Any]]:
    """Return the committed markers of all jobs that write to a topic, by their ids."""
    with Admin(topic.servers) as admin:
        if admin.describe_topic(COMMITS_TOPIC) is None:
            return {}
        [offsets] = admin.offsets(COMMITS_TOPIC, [0])
        records = admin.run(_committed_records(admin.connections, offsets))
    prefix = _prefix(topic)
    latest = {each.key: each for each in records if each.key and each.key.startswith(prefix)}
    return {
        key.removeprefix(prefix).decode(): json.loads(record.value)
        for key, record in latest.items()
        if record.value is not None
    }


def _prefix(topic: Topic) -> bytes:
    return f"{topic.name}/{topic.id}/".encode()


async def _committed_records(connections: Connections, offsets: range) -> list[Record]:
    """Follow each transaction to its end. `read_committed` would wait for other jobs' open ones."""
    committed: list[Record] = []
    pending: dict[int, list[Record]] = defaultdict(list)
    position = offsets.start
    while position < offsets.stop:
        fetch = partial(fetch_batches, connections, COMMITS_TOPIC, 0, position)
        for header, batch in await with_retries(fetch, TIMEOUT, through_outage=True):
            position = header.end_offset
            if not header.attributes & TRANSACTIONAL:
                committed += read_records(header, batch)
            elif not header.attributes & CONTROL:
                pending[header.producer_id] += read_records(header, batch)
            elif (ended := pending.pop(header.producer_id, None)) and header.count:
                committed += ended if read_marker(header, batch).committed else ()
    return committed
