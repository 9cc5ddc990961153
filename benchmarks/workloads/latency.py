"""One write at a time, each waiting for all three replicas."""

from statistics import quantiles
from time import perf_counter

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.writer import Writer

MEDIAN = Row("latency-p50", "One write at a time, p50", "ms")
TAIL = Row("latency-p99", "One write at a time, p99", "ms")


def run(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(1) as topic, Writer(nodes, topic, {"linger.ms": 0}) as writer:
        writer.write_one_to_each(1)
        waits = []
        for _ in range(scale.single_writes):
            start = perf_counter()
            writer.write_one_to_each(1)
            waits.append((perf_counter() - start) * 1000)
    percentiles = quantiles(waits, n=100)
    yield MEDIAN, percentiles[49]
    yield TAIL, percentiles[98]


WORKLOAD = Workload(run, (MEDIAN, TAIL))
