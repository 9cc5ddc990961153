"""The offsets and lag of the groups that a broker coordinates, under kafka-exporter's names."""

from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from floodmark.groups.offsets import TopicPartition
from floodmark.groups.share.group import ShareGroup
from floodmark.groups.share.window import Progress
from floodmark.node.broker_context import BrokerContext
from floodmark.node.end_offsets import end_offsets
from floodmark.protocol.errors import ApiError


async def group_metrics(broker: BrokerContext) -> list[Metric]:
    """A partition whose leader does not answer has no lag."""
    places: dict[tuple[str, TopicPartition], Progress] = {}
    with suppress(ApiError):
        for shard in await broker.groups.all():
            for group_id, group in shard.groups.items():
                committed = shard.committed_offsets(group_id).items()
                places |= {
                    (group_id, key): Progress(each.offset)
                    for key, each in committed
                    if each.offset >= 0
                }
                shared = group.named_partitions().items() if isinstance(group, ShareGroup) else ()
                places |= {(group_id, key): each.progress for key, each in shared if each.progress}
    ends = await end_offsets(broker, {topic_partition for _, topic_partition in places})
    labels = ["consumergroup", "topic", "partition"]
    offsets = GaugeMetricFamily(
        "kafka_consumergroup_current_offset", "Where a group goes on.", labels=labels
    )
    lags = GaugeMetricFamily(
        "kafka_consumergroup_lag",
        "Offsets below the high watermark that a group has yet to commit or acknowledge.",
        labels=labels,
    )
    for (group_id, topic_partition), progress in places.items():
        place = [group_id, topic_partition.topic, str(topic_partition.partition)]
        offsets.add_metric(place, progress.start)
        if topic_partition in ends:
            lags.add_metric(place, progress.lag(ends[topic_partition]))
    return [offsets, lags]
