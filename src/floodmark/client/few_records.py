"""Writes and reads as many records as a test has, waiting through elections."""

from collections.abc import Sequence
from functools import partial

from floodmark.client.connections import Connections
from floodmark.client.errors import BrokerError, chosen_partitions
from floodmark.client.fetching import ConsumerRecord, read_partition
from floodmark.client.metadata import check_writable, existing_topic
from floodmark.client.offsets import offsets
from floodmark.client.producer import TIMEOUT, Entry, TopicProducer
from floodmark.client.retries import with_retries
from floodmark.errors import FloodmarkError

BATCH_BYTES = 16 * 1024
"""Small enough for any usual max.message.bytes. A larger record goes alone."""


async def write(
    connections: Connections, topic: str, partition: int | None, entries: Sequence[Entry]
) -> None:
    check_writable(topic)
    described = await with_retries(
        partial(existing_topic, connections, topic), TIMEOUT, through_outage=True
    )
    indexes = chosen_partitions(topic, partition, len(described))
    try:
        await TopicProducer(connections, topic, indexes, BATCH_BYTES).send(entries)
    except BrokerError as error:
        raise FloodmarkError(str(error)) from None


async def read_all(connections: Connections, topic: str) -> list[ConsumerRecord]:
    records = []
    for index, span in enumerate(await offsets(connections, topic, None, TIMEOUT, committed=True)):
        found = await read_partition(connections, topic, index, span, TIMEOUT, committed=True)
        records += [each for each in found if each.offset in span]
    return records
