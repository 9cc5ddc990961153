"""One write at a time, each waiting for all three replicas."""

from collections.abc import Callable
from statistics import quantiles
from time import perf_counter

from confluent_kafka import TopicPartition

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Stopwatch, Workload
from benchmarks.reader import read, reader
from benchmarks.writer import VALUE, Writer

ACKNOWLEDGED = (
    Row("latency-p50", "One write to its acknowledgement, p50", "ms"),
    Row("latency-p99", "The same, p99", "ms"),
)
PROCESSOR = Row("latency-cpu", "Broker CPU for that", "µs a write")
DELIVERED = (
    Row("delivery-p50", "One write to a consumer, p50", "ms"),
    Row("delivery-p99", "The same to a consumer, p99", "ms"),
)

WRITES = 2000


def run(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(1) as topic, Writer(nodes, topic, {"linger.ms": 0}) as writer:

        def percentiles(await_record: Callable[[], None]) -> tuple[float, float]:
            waits = []
            for _ in range(1 + scale.of(WRITES)):
                start = perf_counter()
                writer.producer.produce(topic, VALUE, partition=0)
                await_record()
                waits.append((perf_counter() - start) * 1000)
                writer.flush()
            # The first waits for the client to connect.
            points = quantiles(waits[1:], n=100)
            return points[49], points[98]

        stopwatch = Stopwatch(nodes)
        yield from zip(ACKNOWLEDGED, percentiles(writer.flush), strict=True)
        yield PROCESSOR, stopwatch.rates_of_records(1 + scale.of(WRITES))[1]
        with reader(nodes, {}) as consumer:
            consumer.assign([TopicPartition(topic, 0, nodes.admin.offsets(topic)[0].stop)])
            yield from zip(DELIVERED, percentiles(lambda: read(consumer, 1)), strict=True)


WORKLOAD = Workload(run, (*ACKNOWLEDGED, PROCESSOR, *DELIVERED))
