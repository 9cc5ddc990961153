"""A node's state as metrics (M1-M3), under the names that dashboards for Kafka query."""

from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge

from floodmark.metadata.records import NO_LEADER
from floodmark.node.broker_context import BrokerContext
from floodmark.node.node import Node
from floodmark.replication.replica import Replica

REPLICAS = "kafka_server_replicamanager_"
CONTROLLER = "kafka_controller_kafkacontroller_"
TOPICS = "kafka_server_brokertopicmetrics_"


def trouble(node: Node) -> str | None:
    """Return why this node cannot do its part. The state of partitions is left to the metrics."""
    if not node.ready or node.quorum is None:
        return "the node is starting"
    state, broker = node.quorum.state, node.broker
    heard_lately = state.heard_from_leader and node.world.clock.now() <= state.deadline
    if state.leader_state is None and not heard_lately:
        return "the node is out of touch with the metadata quorum"
    if broker is not None and not (
        broker.serving
        and broker.replicas is not None
        and broker.replicas.image.is_active(state.node_id, broker.replicas.host.broker_epoch)
    ):
        return "the broker is fenced or stopping"
    return None


def controller_metrics(node: Node) -> Iterator[Metric]:
    """Only the active controller counts, so that a sum over all nodes is right."""
    if node.controller is None:
        return
    active = node.controller.active
    brokers = active.image.brokers.values() if active else ()
    partitions = active.image.all_partitions() if active else ()
    offline = sum(each.leader == NO_LEADER for _, _, each in partitions)
    fenced = sum(each.fenced for each in brokers)
    for name, meaning, value in (
        ("activecontrollercount", "1 on the active controller.", active is not None),
        ("offlinepartitionscount", "Partitions without a leader.", offline),
        ("activebrokercount", "Brokers that are not fenced.", len(brokers) - fenced),
        ("fencedbrokercount", "Brokers that are fenced.", fenced),
    ):
        yield Gauge(CONTROLLER + name, meaning, value)
    yield Counter(
        "kafka_controller_controllerstats_uncleanleaderelections",
        "Leaders that this controller elected without knowing their logs to be complete.",
        node.controller.unclean_elections,
    )


def connection_metrics(node: Node) -> Metric:
    gauge = Gauge(
        "kafka_server_socket_server_metrics_connection_count",
        "Open connections.",
        labels=["listener"],
    )
    for listeners in (node.listeners, node.broker and node.broker.listeners):
        for endpoint, server in listeners.servers.items() if listeners else ():
            gauge.add_metric([endpoint.name], len(server.connections))
    return gauge


def broker_metrics(context: BrokerContext) -> Iterator[Metric]:
    replicas, metrics = context.replicas.replicas.values(), context.replicas.host.metrics
    led = [each for each in replicas if each.leadership is not None]
    shrunken = sum(
        len(each.partition.isr) < len(each.partition.replicas) - len(each.partition.adding)
        for each in led
    )
    under_min_isr = sum(bool(each.leadership and each.leadership.under_min_isr) for each in led)
    for name, meaning, value in (
        ("partitioncount", "Replicas on this broker.", len(replicas)),
        ("leadercount", "Partitions that this broker leads.", len(led)),
        ("underreplicatedpartitions", "Led partitions with a replica out of sync.", shrunken),
        ("underminisrpartitioncount", "Led partitions that refuse acks=all.", under_min_isr),
    ):
        yield Gauge(REPLICAS + name, meaning, value)
    for name, meaning, value in (
        ("isrexpands", "Followers that this leader took into an ISR.", metrics.isr_expansions),
        ("isrshrinks", "Times that this leader dropped followers for lag.", metrics.isr_shrinks),
        ("failedisrupdates", "ISR changes refused or unanswered.", metrics.failed_isr_updates),
    ):
        yield Counter(REPLICAS + name, meaning, value)
    for name, meaning, field in (
        ("bytesin", "Bytes stored from producers.", "bytes_in"),
        ("messagesin", "Records stored from producers.", "records_in"),
        ("bytesout", "Bytes sent to consumers.", "bytes_out"),
        ("totalproducerequests", "Writes, counted for each partition.", "writes"),
        ("failedproducerequests", "Those that were refused.", "failed_writes"),
        ("totalfetchrequests", "Consumers' reads, counted for each partition.", "fetches"),
        ("failedfetchrequests", "Those that were refused.", "failed_fetches"),
    ):
        counter = Counter(TOPICS + name, meaning, labels=["topic"])
        for topic, traffic in metrics.topics.items():
            counter.add_metric([topic], getattr(traffic, field))
        yield counter
    reserve, healths = context.replicas.host.reserve, [each.health for each in replicas]
    for name, meaning, value in (
        (
            "disk_free_bytes",
            "Room on the disk of log.dirs, beyond the reserve.",
            reserve.free_bytes,
        ),
        ("disk_size_bytes", "The size of that disk.", reserve.disk_bytes),
        ("disk_full", "1 while writes are refused for want of room.", reserve.disk_is_full),
        (
            "damaged_replicas",
            "Replicas with batches that fail their check.",
            sum(bool(each.damage) for each in healths),
        ),
        (
            "unmendable_replicas",
            "Those for which no good copy is found.",
            sum(each.has_no_good_copy for each in healths),
        ),
    ):
        yield Gauge(f"floodmark_{name}", meaning, value)
    yield Gauge(
        "floodmark_share_sessions",
        "Members of share groups that fetch here.",
        len(context.shares.sessions),
    )
    throttled = Counter(
        "floodmark_throttled_seconds",
        "Waiting that quotas have imposed on clients.",
        labels=["quota"],
    )
    for quota, seconds in context.quotas.throttled_seconds.items():
        throttled.add_metric([quota], seconds)
    yield throttled
    yield _replica_lag(led)
    yield from _partition_metrics(replicas)


def _partition_metrics(replicas: Iterable[Replica]) -> list[Metric]:
    labels = ["topic", "partition"]
    sizes = Gauge("kafka_log_log_size", "The bytes of a replica's log.", labels=labels)
    at_minimum = Gauge(
        "kafka_cluster_partition_atminisr", "1 on a leader with no replica to spare.", labels=labels
    )
    under = Gauge(
        "kafka_cluster_partition_underminisr", "1 on a leader that refuses acks=all.", labels=labels
    )
    for replica in replicas:
        place = [replica.topic_name, str(replica.key[1])]
        sizes.add_metric(place, replica.log.size)
        if leadership := replica.leadership:
            at_minimum.add_metric(place, len(replica.partition.isr) == leadership.min_isr)
            under.add_metric(place, leadership.under_min_isr)
    return [sizes, at_minimum, under]


def _replica_lag(led: list[Replica]) -> Metric:
    gauge = Gauge(
        "floodmark_replica_lag_records",
        "How far a follower is behind this leader, in the partition where that is most.",
        labels=["topic", "replica"],
    )
    worst: dict[tuple[str, int], int] = {}
    for replica in led:
        for follower in replica.leadership.followers.values() if replica.leadership else ():
            lag = replica.log.end_offset - max(follower.position, replica.log.start_offset)
            key = replica.topic_name, follower.broker_id
            worst[key] = max(worst.get(key, 0), lag)
    for (topic, broker_id), lag in worst.items():
        gauge.add_metric([topic, str(broker_id)], lag)
    return gauge
