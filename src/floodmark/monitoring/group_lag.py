"""The lag of the groups that a broker coordinates."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from floodmark.groups.offsets import Place
from floodmark.node.context import Context
from floodmark.protocol.errors import Refusal
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import list_offsets
from floodmark.protocol.offset_queries import LATEST

TIMEOUT = 1.0


async def group_lag(context: Context) -> Metric:
    """A partition whose leader does not answer is left out."""
    committed: dict[tuple[str, Place], int] = {}
    with suppress(Refusal):
        committed = {
            (group_id, place): each.offset
            for shard in await context.groups.all()
            for group_id in shard.offsets.groups
            for place, each in shard.committed_offsets(group_id).items()
            if each.offset >= 0
        }
    ends = await _ends(context, {place for _, place in committed})
    gauge = GaugeMetricFamily(
        "kafka_consumergroup_lag",
        "Offsets between a group's commit and the high watermark.",
        labels=["consumergroup", "topic", "partition"],
    )
    for (group_id, place), offset in committed.items():
        if place in ends:
            labels = [group_id, place.topic, str(place.partition)]
            gauge.add_metric(labels, max(ends[place] - offset, 0))
    return gauge


async def _ends(context: Context, places: Iterable[Place]) -> dict[Place, int]:
    by_leader: defaultdict[int, dict[PartitionKey, Place]] = defaultdict(dict)
    for place in places:
        with suppress(Refusal):
            topic, partition = context.image.find_partition(*place)
            by_leader[partition.leader][topic.topic_id, place.partition] = place

    async def ask(led: dict[PartitionKey, Place]) -> list_offsets.ListOffsetsResponse | None:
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
        return await context.peers.ask_leader(next(iter(led)), list_offsets.API, request, TIMEOUT)

    return {
        Place(topic.name, each.partition_index): each.offset
        for reply in await asyncio.gather(*map(ask, by_leader.values()))
        for topic in (reply.topics if reply else ())
        for each in topic.partitions
        if not each.error_code
    }
