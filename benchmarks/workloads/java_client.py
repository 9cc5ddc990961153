"""The two loads of 1 KB records again, from Kafka's own ProducerPerformance."""

import re
from tempfile import NamedTemporaryFile

from benchmarks.apache_kafka import run_tool
from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.workloads.bulk import LARGE_BATCH, SMALL_BATCH, check_stored
from benchmarks.writer import PARTITIONS, RECORD_BYTES
from floodmark.errors import FloodmarkError

LARGE = Row("java-bulk", "Java client, 1 MB batches", "MB/s", higher_is_better=True)
SMALL = Row("java-small", "Java client, 16 KB batches", "MB/s", higher_is_better=True)


def run(nodes: Deployment, scale: Scale) -> Samples:
    yield LARGE, _write(nodes, scale.of(400_000), LARGE_BATCH)
    yield SMALL, _write(nodes, scale.of(120_000), SMALL_BATCH)


def _write(nodes: Deployment, records: int, batch_bytes: int) -> float:
    # Making a random value for each record would be most of the tool's work.
    with nodes.topic(PARTITIONS) as topic, NamedTemporaryFile() as payload:
        payload.write(b"x" * RECORD_BYTES)
        payload.flush()
        done = run_tool(
            "org.apache.kafka.tools.ProducerPerformance",
            *("--bootstrap-server", nodes.bootstrap_servers, "--topic", topic),
            *("--num-records", records, "--warmup-records", records // 4, "--throughput", -1),
            *("--payload-file", payload.name, "--command-property", f"batch.size={batch_bytes}"),
            *("acks=all", "enable.idempotence=true", "linger.ms=100"),
        )
        rate = re.search(r"steady state records sent, ([\d.]+) records/sec", done.stdout)
        if rate is None:
            raise FloodmarkError(f"ProducerPerformance failed: {done.stdout}{done.stderr[-1000:]}")
        check_stored(nodes, topic, records)
    return float(rate[1]) * RECORD_BYTES / 1e6


WORKLOAD = Workload(run, (LARGE, SMALL))
