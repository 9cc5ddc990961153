"""Writing as fast as the cluster takes it, and reading it back."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from time import perf_counter

from confluent_kafka import TopicPartition

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.reader import READ_TIMEOUT, read, reader
from benchmarks.writer import PARTITIONS, RECORD_BYTES, VALUE, Writer
from floodmark.errors import FloodmarkError

THROUGHPUT = Row("bulk", "Write, 1 MB batches", "MB/s", higher_is_better=True, goal=1)
PROCESSOR = Row("bulk-cpu", "Broker CPU, 1 MB batches", "s/GB", goal=1.3)
READING = Row("read", "Read back", "MB/s", higher_is_better=True, goal=0.9)
MEMORY = Row("memory", "Resident memory of the largest node", "MB", goal=6)
SMALL_THROUGHPUT = Row("small", "Write, 16 KB batches", "MB/s", higher_is_better=True, goal=1.5)
SMALL_PROCESSOR = Row("small-cpu", "Broker CPU, 16 KB batches", "s/GB")
TINY = {
    codec: Row(f"tiny-{codec}", title, "MB/s", higher_is_better=True, goal=0.9)
    for codec, title in (
        ("none", "Write, 100-byte records"),
        ("lz4", "The same with lz4"),
        ("zstd", "The same with zstd"),
    )
}

LARGE_BATCH, SMALL_BATCH = 1_000_000, 16_384
QUEUED_BATCHES = 64


def large_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        records = scale.of(300_000)
        rate, cost = write(nodes, topic, records, LARGE_BATCH)
        yield THROUGHPUT, rate
        yield PROCESSOR, cost
        yield MEMORY, nodes.largest_resident_bytes() / 1e6
        yield READING, _read_back(nodes, topic, records + PARTITIONS)


def small_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        rate, cost = write(nodes, topic, scale.of(40_000), SMALL_BATCH)
        yield SMALL_THROUGHPUT, rate
        yield SMALL_PROCESSOR, cost


def tiny_records(nodes: Deployment, scale: Scale) -> Samples:
    random = Random(0)
    pattern = b'{"user":"%016x","page":"/products/%06d","status":200,"milliseconds":%d}'
    values = [
        (pattern % (random.getrandbits(64), random.randrange(999), random.randrange(99))).ljust(100)
        for _ in range(100_003)
    ]
    for codec, row in TINY.items():
        with nodes.topic(PARTITIONS) as topic:
            yield row, write(nodes, topic, scale.of(500_000), LARGE_BATCH, values, codec)[0]


def write(
    nodes: Deployment,
    topic: str,
    records: int,
    batch_bytes: int,
    values: Sequence[bytes] = (VALUE,),
    codec: str = "none",
) -> tuple[float, float]:
    """Return megabytes a second, and the brokers' processor seconds a gigabyte."""
    settings = {
        "batch.size": batch_bytes,
        # Long enough for batches to fill; the final flush does not wait for it.
        "linger.ms": 100,
        # With idempotence, the client's own work for each batch grows with its queue's length.
        "queue.buffering.max.kbytes": QUEUED_BATCHES * batch_bytes // 1024,
        "compression.type": codec,
        "delivery.report.only.error": True,
    }
    with Writer(nodes, topic, settings) as writer:
        writer.write_one_to_each(PARTITIONS)
        produce, poll = writer.producer.produce, writer.producer.poll
        processor_before, start = nodes.processor_seconds(), perf_counter()
        for value, partition in islice(zip(cycle(values), cycle(range(PARTITIONS))), records):
            while True:
                try:
                    produce(topic, value, partition=partition)
                    break
                except BufferError:
                    poll(0.005)
        writer.flush()
        seconds, processor = perf_counter() - start, nodes.processor_seconds() - processor_before

    check_stored(nodes, topic, records + PARTITIONS)
    written = records * len(values[0])
    return written / 1e6 / seconds, processor / (written / 1e9)


def check_stored(nodes: Deployment, topic: str, records: int) -> None:
    if (stored := sum(map(len, nodes.admin.offsets(topic)))) != records:
        raise FloodmarkError(f"{nodes.system.name} holds {stored} of {records} records")


def _read_back(nodes: Deployment, topic: str, records: int) -> float:
    with reader(nodes, {"fetch.wait.max.ms": 10}) as consumer:
        consumer.list_topics(topic, READ_TIMEOUT)
        start = perf_counter()
        consumer.assign([TopicPartition(topic, index, 0) for index in range(PARTITIONS)])
        read(consumer, records)
        return records * RECORD_BYTES / 1e6 / (perf_counter() - start)


LARGE_BATCHES = Workload(large_batches, (THROUGHPUT, PROCESSOR, READING, MEMORY))
SMALL_BATCHES = Workload(small_batches, (SMALL_THROUGHPUT, SMALL_PROCESSOR))
TINY_RECORDS = Workload(tiny_records, tuple(TINY.values()))
