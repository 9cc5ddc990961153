"""Asks partitions' leaders for their high watermarks."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from floodmark.groups.offsets import TopicPartition
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ApiError
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import list_offsets
from floodmark.protocol.offset_queries import LATEST

TIMEOUT = 1.0


async def end_offsets(
    broker: BrokerContext, topic_partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, int]:
    """A partition whose leader does not answer is left out."""
    by_leader: defaultdict[int, dict[PartitionKey, TopicPartition]] = defaultdict(dict)
    for topic_partition in topic_partitions:
        with suppress(ApiError):
            topic, partition = broker.image.find_partition(*topic_partition)
            by_leader[partition.leader][topic.topic_id, topic_partition.partition] = topic_partition

    async def ask(
        led: dict[PartitionKey, TopicPartition],
    ) -> list_offsets.ListOffsetsResponse | None:
        wanted = defaultdict(list)
        for name, index in led.values():
            wanted[name].append(
                list_offsets.ListOffsetsPartition(partition_index=index, timestamp=LATEST)
            )
        topics = [
            list_offsets.ListOffsetsTopic(name=name, partitions=each)
            for name, each in wanted.items()
        ]
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics)
        return await broker.peers.ask_leader(next(iter(led)), list_offsets.API, request, TIMEOUT)

    return {
        TopicPartition(topic.name, each.partition_index): each.offset
        for reply in await asyncio.gather(*map(ask, by_leader.values()))
        for topic in (reply.topics if reply else ())
        for each in topic.partitions
        if not each.error_code
    }
