"""Plans an audit on the driver, and runs its comparisons as Spark tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import SparkSession

from floodmark.admin.admin_client import Admin
from floodmark.errors import FloodmarkError
from floodmark.pipeline.jobs.audit.comparison import Finding, Span, compare
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.shipping import for_executors
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import metadata

OFFSETS_PER_SPAN = 5_000_000
TASKS_PER_CORE = 4
TIMEOUT = 10.0


@dataclass(frozen=True, slots=True)
class AuditJob:
    partitions: int
    spans: list[Span]
    findings: list[Finding]
    """What the metadata alone shows."""

    @classmethod
    def plan(cls, bootstrap_servers: str, names: Sequence[str], timeout: float = TIMEOUT) -> Self:
        """Fix what will be compared: the committed records as they are now."""
        asked = [metadata.MetadataRequestTopic(name=name) for name in dict.fromkeys(names)]
        spans, findings = [], []
        with Admin(bootstrap_servers) as admin:
            request = metadata.MetadataRequest(
                topics=asked or None, allow_auto_topic_creation=False
            )
            topics = admin.request(metadata.API, request).topics
            addresses = admin.connections.brokers
            for topic in topics:
                name = topic.name or ""
                if topic.error_code:
                    missing = topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                    reason = "it does not exist" if missing else error_name(topic.error_code)
                    raise FloodmarkError(f"cannot audit topic {name}: {reason}")
                led = [each for each in topic.partitions if each.leader_id in addresses]
                findings += [
                    Finding(
                        name,
                        each.partition_index,
                        0,
                        tuple(each.replica_nodes),
                        "cannot be compared: there is no leader",
                    )
                    for each in topic.partitions
                    if each.leader_id not in addresses
                ]
                ranges = admin.offsets(name, [each.partition_index for each in led])
                compacted = "compact" in admin.topic_setting(name, "cleanup.policy")
                for partition, offsets in zip(led, ranges, strict=True):
                    index = partition.partition_index
                    replicas = {each: addresses.get(each) for each in partition.replica_nodes}
                    findings += [
                        Finding(name, index, offsets.start, (each,), "is not running")
                        for each in replicas
                        if each not in addresses
                    ]
                    running = {key: address for key, address in replicas.items() if address}
                    spans += [
                        Span(
                            bootstrap_servers,
                            name,
                            topic.topic_id,
                            index,
                            offsets[first : first + OFFSETS_PER_SPAN],
                            running,
                            compacted,
                            timeout,
                        )
                        for first in range(0, len(offsets), OFFSETS_PER_SPAN)
                    ]
        return cls(sum(len(topic.partitions) for topic in topics), spans, findings)

    @property
    def offsets(self) -> int:
        return sum(len(span.offsets) for span in self.spans)

    def run(self, spark: SparkSession) -> list[Finding]:
        """Return the first finding for each replica, and for each pair of replicas."""
        context = spark.sparkContext
        tasks = max(1, min(len(self.spans), TASKS_PER_CORE * context.defaultParallelism))
        with spark_errors("the audit failed"):
            # A task loads its input before it has our code, so that can only be a number.
            numbers = context.parallelize(range(len(self.spans)), tasks)
            found = numbers.flatMap(for_executors(spark, self._compare)).collect()
        first: dict[tuple[object, ...], Finding] = {}
        for each in sorted([*self.findings, *found]):
            first.setdefault((each.topic, each.partition, each.brokers), each)
        return list(first.values())

    def _compare(self, number: int) -> list[Finding]:
        return compare(self.spans[number])
